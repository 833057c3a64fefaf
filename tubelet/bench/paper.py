"""Times the `paper` preset's own stages on the cpu back end, beside eager PyTorch."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tubelet.bench import workload
from tubelet.bench.eager import generate_eagerly
from tubelet.bench.stopwatch import Stopwatch
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.program import Program, Step
from tubelet.bundles.sessions import usable_cores
from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.export.paper import write_paper
from tubelet.models.paper import pipeline as paper
from tubelet.models.paper.clip import OBJECT, Options
from tubelet.models.paper.networks import PaperNetworks, save_paper
from tubelet.models.paper.settings import PaperSettings

CHECKED_ANCHORS = 32
PARTS = {"tpn_trunk": "trunk", "pool": "pool", "tpn_tail": "tail", "regress": "tpn", "decode": "decode"}
Tensors = dict[str, Any]


def measure(precision: Precision, threads: int | None, baseline: bool, anchors: int) -> dict[str, Any]:
    """The published workload, on random weights."""
    threads = threads or usable_cores()
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    networks = workload.random_networks()
    calibration = [] if precision == "fp32" else workload.scene(networks.settings)[::10]
    with tempfile.TemporaryDirectory() as scratch:
        save_paper(networks, weights := Path(scratch, "random.safetensors"))
        stages = paper.pipeline(networks, _programs(networks.settings))
        bundle = write_paper(stages, networks, weights, Path(scratch), calibration)
        times = time_clip(bundle, networks, precision, threads, baseline, anchors)
    return {"preset": "paper", "weights": "random", **times, "published_ms_per_frame": workload.PUBLISHED_MS}


@torch.no_grad()
def time_clip(
    bundle: Bundle, networks: PaperNetworks, precision: Precision, threads: int, baseline: bool, anchors: int
) -> dict[str, Any]:
    """One clip on the bundle of `networks`, after a first window that warms up and gives the errors."""
    settings, torch_stages = networks.settings, paper.pipeline(networks).stages
    window, images, boxes = settings.window, workload.scene(settings), workload.random_boxes(anchors)
    pixels = torch.cat([torch_stages["fit_rgb"].module(torch.from_numpy(image)[None])[0] for image in images])
    in_pixels = boxes * torch.tensor(pixels.shape[:1:-1] * 2)

    ours, watch, lstm = _Steps(bundle, settings, precision, threads), Stopwatch(), Stopwatch()
    first = ours.generate(images[:window], boxes, Stopwatch())
    tensors = ours.generate(images, boxes, watch)
    for each in (Stopwatch(), lstm):
        ours.run([paper.classify_step(len(images))], tensors, each)
    stages, checked = watch.ms_per_frame(len(images)), in_pixels[:CHECKED_ANCHORS]
    exact = generate_eagerly(networks.tpn, pixels[:window], checked, Stopwatch())
    results = {
        "precision": ours.backend.precision,
        "threads": threads,
        "anchors": anchors,
        "ms_per_frame": sum(stages.values()),
        "stages": stages,
        "ed_lstm_ms_per_frame": sum(lstm.ms_per_frame(len(images)).values()),
        "error_against_fp32": _errors(first, checked, *exact),
    }
    if baseline:
        generate_eagerly(networks.tpn, pixels, in_pixels, watch := Stopwatch())
        eager = watch.ms_per_frame(len(images))
        results |= {
            "baseline_ms_per_frame": sum(eager.values()),
            "baseline_stages": eager,
            "speedup": sum(eager.values()) / sum(stages.values()),
        }
    return results


def _programs(settings: PaperSettings) -> dict[str, Program]:
    """The steps that `tubelet track` runs, each as a program of its own so that it can be timed."""
    frames = settings.length + 1
    steps = *paper.frame_steps("rgb"), *paper.tubelet_steps(frames, settings.window)
    unique = dict.fromkeys([*steps, paper.classify_step(frames)])
    return {str(i): Program((step,), step.outputs) for i, step in enumerate(unique)}


class _Steps:
    def __init__(self, bundle: Bundle, settings: PaperSettings, precision: Precision, threads: int) -> None:
        manifest = replace(bundle.manifest, programs=_programs(settings))
        self.backend = CpuBackend(replace(bundle, manifest=manifest), precision, threads)
        self._names = {program.steps[0]: name for name, program in manifest.programs.items()}
        self._state, self._window = manifest.state, settings.window

    def generate(self, images: list[np.ndarray], anchors: Tensor, watch: Stopwatch) -> Tensors:
        """anchors: (N, 4) corners from 0 to 1. Returns every tensor by name."""
        sizes: dict[int | str, int] = {"batch": 1, "rows": len(anchors)}
        tensors: Tensors = {"options": np.zeros((1, len(Options._fields)), np.float32)}
        for spec in self._state:
            tensors[spec.name] = np.zeros([int(sizes.get(size, size)) for size in spec.shape], spec.dtype)
        tensors["anchors"][..., :4] = anchors.numpy()
        tensors["window"] = np.zeros((1, len(anchors), len(images), OBJECT), np.float32)
        for image in images:
            tensors["image"] = image
            self.run(paper.frame_steps("rgb"), tensors, watch)
        self.run(paper.tubelet_steps(len(images), self._window), tensors, watch)
        return tensors

    def run(self, steps: Sequence[Step], tensors: Tensors, watch: Stopwatch) -> None:
        for step in steps:
            part = PARTS.get(step.stage, "other")
            tensors.update(watch.run(part, self.backend.run, self._names[step], [tensors])[0])


def _errors(found: Tensors, anchors: Tensor, features: Tensor, moved: Tensor) -> dict[str, float]:
    """Over the first window. Later, a box that rounds into another cell pools other features."""
    described = np.stack([found[f"described_{frame}"][0] for frame in range(features.shape[1])], 1)
    our_features, our_boxes = (torch.from_numpy(x[: len(anchors)]) for x in (described, found["moved"][0]))
    return {
        "features_relative": float((our_features - features).norm() / features.norm()),
        "most_pixels": float((our_boxes - moved).abs().max()),
        "mean_movement_pixels": float((moved - anchors[:, None]).abs().mean()),
    }
