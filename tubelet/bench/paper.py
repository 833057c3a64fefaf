"""Times the `paper` preset's tubelet generation through an engine and its bundle, beside eager PyTorch."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tubelet.bench import workload
from tubelet.bench.eager import generate_eagerly
from tubelet.bench.stopwatch import Stopwatch
from tubelet.bench.timed import TimedBackend
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import usable_cores
from tubelet.engine.backends.base import Precision
from tubelet.engine.engine import Engine
from tubelet.engine.work import Tensors
from tubelet.export.paper import write_paper
from tubelet.models.paper import pipeline as paper
from tubelet.models.paper.clip import OBJECT, Options
from tubelet.models.paper.networks import PaperNetworks, save_paper

CHECKED_ANCHORS = 32
PARTS = {"tpn_trunk": "trunk", "pool": "pool", "tpn_tail": "tail", "regress": "tpn", "decode": "decode"}


def measure(precision: Precision, threads: int | None, baseline: bool, anchors: int) -> dict[str, Any]:
    """The published workload on the CPU, on random weights."""
    threads = threads or usable_cores()
    torch.set_num_threads(threads)
    networks = workload.random_networks()
    with tempfile.TemporaryDirectory() as scratch:
        bundle = write_workload(networks, Path(scratch), calibrated=precision != "fp32")
        times = time_clip(bundle, networks, precision, threads, baseline, anchors)
    return {"preset": "paper", "weights": "random", **times, "published_ms_per_frame": workload.PUBLISHED_MS}


def write_workload(networks: PaperNetworks, folder: Path, calibrated: bool = False) -> Bundle:
    """A bundle of only the stages that are timed, since the others would double the wait."""
    save_paper(networks, weights := folder / "random.safetensors")
    stages = paper.pipeline(networks, paper.generation_programs(networks.settings))
    calibration = workload.scene(networks.settings)[::10] if calibrated else []
    return write_paper(stages, networks, weights, folder, calibration)


class Clip:
    """The workload's inputs."""

    def __init__(self, networks: PaperNetworks, anchors: int) -> None:
        self.networks, self.images = networks, workload.scene(networks.settings)
        self.boxes = workload.random_boxes(anchors)
        resize = paper.pipeline(networks).stages["fit_rgb"].module
        self.pixels = torch.cat([resize(torch.from_numpy(image)[None])[0] for image in self.images])
        self.anchors = self.boxes * torch.tensor(self.pixels.shape[:1:-1] * 2)

    def tensors(self, engine: Engine) -> Tensors:
        """A stream's state as the clip starts."""
        sizes: dict[int | str, int] = {"batch": 1, "rows": len(self.boxes)}
        tensors: Tensors = {"options": np.zeros((1, len(Options._fields)), np.float32)}
        for spec in engine.bundle.manifest.state:
            tensors[spec.name] = np.zeros([int(sizes.get(size, size)) for size in spec.shape], spec.dtype)
        tensors["anchors"][..., :4] = self.boxes.numpy()
        tensors["window"] = np.zeros((1, len(self.boxes), len(self.images), OBJECT), np.float32)
        return tensors

    @torch.no_grad()
    def errors(self, found: Tensors) -> dict[str, float]:
        """Against FP32 PyTorch, over the first window. Later, a box that rounds into another cell strays."""
        tpn, anchors = self.networks.tpn, self.anchors[:CHECKED_ANCHORS]
        moved = generate_eagerly(tpn, self.pixels[: tpn.window], anchors, Stopwatch())[:, 1:]
        features = tpn.backbone.describe(tpn.backbone.trunk(self.pixels[:1]), anchors[None])[0]
        boxes = np.stack([found[f"boxes_{frame}"][0] for frame in range(1, tpn.window)], 1)

        def wrong(ours: np.ndarray, exact: Tensor) -> Tensor:
            return torch.from_numpy(ours[: len(anchors)]) - exact

        return {
            "features_relative": float(wrong(found["described_0"][0], features).norm() / features.norm()),
            "most_pixels": float(wrong(boxes, moved).abs().max()),
            "mean_movement_pixels": float((moved - anchors[:, None]).abs().mean()),
        }


def generate(engine: Engine, images: list[Any], tensors: Tensors) -> None:
    """One clip, from its frames to its tubelets on the host. Updates `tensors`."""
    for image in images:
        tensors["image"] = image
        tensors.update(engine.backend.run("generate.rgb", [tensors])[0])
    tensors.update(engine.backend.run("generate.tubelets", [tensors])[0])


@torch.no_grad()
def time_clip(
    bundle: Bundle, networks: PaperNetworks, precision: Precision, threads: int, baseline: bool, anchors: int
) -> dict[str, Any]:
    """One clip on the CPU, after one of few anchors that warms up and gives the errors."""
    engine = Engine(bundle.folder, backend="cpu", precision=precision, threads=threads)
    backend = engine.backend = TimedBackend(engine.backend)
    few, clip = Clip(networks, min(anchors, CHECKED_ANCHORS)), Clip(networks, anchors)
    generate(engine, few.images, first := few.tensors(engine))
    backend.run("generate.classes", [first])
    backend.stopwatch, frames = Stopwatch(), len(clip.images)
    total = _ms(generate, engine, clip.images, tensors := clip.tensors(engine)) / frames
    stages = {PARTS[name]: ms for name, ms in backend.stopwatch.ms_per_frame(frames).items() if name in PARTS}
    results = {
        "precision": backend.precision,
        "threads": threads,
        "anchors": anchors,
        "ms_per_frame": total,
        "stages": _with_other(stages, total),
        "ed_lstm_ms_per_frame": _ms(backend.run, "generate.classes", [tensors]) / frames,
        "error_against_fp32": few.errors(first),
    }
    if baseline:
        eager = _ms(generate_eagerly, networks.tpn, clip.pixels, clip.anchors, watch := Stopwatch()) / frames
        results |= {
            "baseline_ms_per_frame": eager,
            "baseline_stages": _with_other(watch.ms_per_frame(frames), eager),
            "speedup": eager / total,
        }
    return results


def _ms(work: Any, *inputs: Any) -> float:
    began = time.perf_counter()
    work(*inputs)
    return 1000 * (time.perf_counter() - began)


def _with_other(stages: dict[str, float], total: float) -> dict[str, float]:
    return {**stages, "other": total - sum(stages.values())}
