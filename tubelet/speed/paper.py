"""Times the `paper` preset's own stages on the cpu back end, beside eager PyTorch."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.engine.backends.sessions import usable_cores
from tubelet.engine.inputs import DEFAULT_BUDGET, StreamOptions
from tubelet.export.paper import write_paper
from tubelet.media.imagenet import VID_CLASSES
from tubelet.models.paper import pipeline as paper
from tubelet.models.paper.clip import OBJECT
from tubelet.models.paper.networks import PaperNetworks, save_paper
from tubelet.models.paper.settings import PaperSettings
from tubelet.program import Program, Step
from tubelet.speed.workload import (
    ANCHORS,
    HEIGHT,
    LENGTH,
    PUBLISHED_MS,
    WIDTH,
    WINDOW,
    Generator,
    random_boxes,
    torchvision_pool,
)

MOVEMENT_STD = 0.02
CHECKED_ANCHORS = 32
PARTS = {"tpn_trunk": "trunk", "pool": "pool", "tpn_tail": "tail", "regress": "tpn", "decode": "decode"}


class Stopwatch:
    """Adds up the time of each part of the work."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = Counter()

    def timed(self, part: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*inputs: Any) -> Any:
            began = time.perf_counter()
            result = work(*inputs)
            self._seconds[part] += time.perf_counter() - began
            return result

        return call

    def ms_per_frame(self) -> dict[str, float]:
        return {part: 1000 * seconds / LENGTH for part, seconds in self._seconds.items()}


@torch.no_grad()
def measure(
    precision: Precision, threads: int | None, baseline: bool, anchors: int = ANCHORS
) -> dict[str, Any]:
    """One clip after a warm-up. The weights are random, which costs the same as trained ones."""
    threads = threads or usable_cores()
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    networks = PaperNetworks(
        PaperSettings(tuple(VID_CLASSES.values()), regressor="linear", temporal="ed-lstm")
    )
    networks.tpn.std.fill_(MOVEMENT_STD)
    images, boxes = _scene(), random_boxes(1, anchors)
    with tempfile.TemporaryDirectory() as scratch:
        ours = _Ours(networks.eval(), Path(scratch), precision, threads, _scene()[::10])
        ours.generate(images[:2], boxes, Stopwatch(), warming=True)
        tensors = ours.generate(images, boxes, watch := Stopwatch())
        ours.run([ours.classify], tensors, Stopwatch())
        ours.run([ours.classify], tensors, lstm := Stopwatch())
    stages = watch.ms_per_frame()
    results = {
        "preset": "paper",
        "weights": "random",
        "precision": ours.backend.precision,
        "threads": threads,
        "anchors": anchors,
        "ms_per_frame": sum(stages.values()),
        "stages": stages,
        "ed_lstm_ms_per_frame": sum(lstm.ms_per_frame().values()),
        "published_ms_per_frame": PUBLISHED_MS,
    }
    frames = torch.cat([ours.fit(torch.from_numpy(image)[None])[0] for image in images])
    results["error_against_fp32"] = _errors(_eager(networks, Stopwatch()), frames, boxes, ours.first_window)
    if baseline:
        _eager(networks, watch := Stopwatch())(frames, boxes)
        total = sum(watch.ms_per_frame().values())
        results |= {
            "baseline_ms_per_frame": total,
            "baseline_stages": watch.ms_per_frame(),
            "speedup": total / sum(stages.values()),
        }
    return results


class _Ours:
    """The steps that `tubelet track` runs, each as a program of its own so that it can be timed."""

    def __init__(
        self,
        networks: PaperNetworks,
        folder: Path,
        precision: Precision,
        threads: int,
        images: list[np.ndarray],
    ) -> None:
        self._each_frame, self._each_clip = paper.frame_steps("rgb"), paper.tubelet_steps(LENGTH, WINDOW)
        self.classify = paper.classify_step(LENGTH)
        steps = dict.fromkeys([*self._each_frame, *self._each_clip, self.classify])
        self._names = {step: str(i) for i, step in enumerate(steps)}
        stages = paper.pipeline(networks, {name: Program((s,), s.outputs) for s, name in self._names.items()})
        self.fit, self._state = stages.stages["fit_rgb"].module, stages.state
        save_paper(networks, weights := folder / "random.safetensors")
        bundle = write_paper(stages, networks, weights, folder, [] if precision == "fp32" else images)
        self.backend = CpuBackend(bundle, precision, threads)
        for name in self._names.values():
            self.backend.load(name)

    def generate(
        self, images: list[np.ndarray], boxes: Tensor, watch: Stopwatch, warming: bool = False
    ) -> dict[str, Any]:
        rows = boxes.shape[1]
        sizes: dict[int | str, int] = {"batch": 1, "rows": rows}
        tensors: dict[str, Any] = StreamOptions(0.5, 0, DEFAULT_BUDGET, (), False).tensors()
        for spec in self._state:
            tensors[spec.name] = np.zeros([int(sizes.get(size, size)) for size in spec.shape], spec.dtype)
        tensors["anchors"][..., :4] = boxes.numpy() / ([WIDTH, HEIGHT] * 2)
        tensors["window"] = np.zeros((1, rows, LENGTH, OBJECT), np.float32)
        for image in images:
            tensors["image"] = image
            self.run(self._each_frame, tensors, watch)
        first = next(i for i, step in enumerate(self._each_clip) if step.stage == "unbind") + 1
        self.run(self._each_clip[:first], tensors, watch)
        self.first_window = (
            np.stack([tensors[f"described_{frame}"][0] for frame in range(WINDOW)]),
            tensors["moved"][0],
        )
        if not warming:
            self.run(self._each_clip[first:], tensors, watch)
        return tensors

    def run(self, steps: Sequence[Step], tensors: dict[str, Any], watch: Stopwatch) -> None:
        for step in steps:
            run = watch.timed(PARTS.get(step.stage, "other"), self.backend.run)
            tensors.update(run(self._names[step], [tensors])[0])


def _scene() -> list[np.ndarray]:
    """A clip of a drifting texture, with detail at every scale."""
    size = HEIGHT, WIDTH + 4 * LENGTH
    layers = [
        functional.interpolate(torch.randn(1, 3, n, n), size, mode="bilinear") for n in (4, 16, 64, 256)
    ]
    texture = (128 + 40 * torch.cat(layers).sum(0)).clamp(0, 255).byte().permute(1, 2, 0)
    return [texture[:, 4 * frame :][:, :WIDTH].contiguous().numpy() for frame in range(LENGTH)]


def _eager(networks: PaperNetworks, watch: Stopwatch) -> Generator:
    """The same modules a frame at a time, which on a CPU is faster than a window at a time."""
    tpn, decode, extent = networks.tpn, networks.tpn.decoder(), torch.tensor([[WIDTH, HEIGHT]]).float()
    trunk, tail = watch.timed("trunk", tpn.backbone.trunk), watch.timed("tail", tpn.backbone.tail)
    pool = watch.timed("pool", torchvision_pool)
    return Generator(
        lambda frames: torch.cat([trunk(frame) for frame in frames.split(1)]),
        lambda maps, anchors: (pool(each, anchors) for each in maps.split(1)),
        lambda pooled: torch.cat([tail(each) for each in pooled]),
        watch.timed("tpn", tpn.regressor),
        watch.timed("decode", lambda anchors, movements: decode(anchors, movements, extent)),
    )


def _errors(
    eager: Generator, frames: Tensor, boxes: Tensor, found: tuple[np.ndarray, ...]
) -> dict[str, float]:
    """Over the first window. Later, a box that rounds into another cell pools other features."""
    anchors = boxes[:, :CHECKED_ANCHORS]
    features = eager.first_window(frames[:WINDOW], anchors)
    moved = eager.decode(anchors, eager.movements(features))[0][0]
    ours = torch.from_numpy(found[0][:, :CHECKED_ANCHORS]).flatten(0, 1)
    return {
        "features_relative": float((ours - features).norm() / features.norm()),
        "most_pixels": float((torch.from_numpy(found[1][:CHECKED_ANCHORS]) - moved).abs().max()),
        "mean_movement_pixels": float((moved - anchors[0, :, None]).abs().mean()),
    }
