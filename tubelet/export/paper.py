"""Exports the `paper` preset."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from tubelet.bundles import cache
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.half import to_half
from tubelet.bundles.manifest import Detector, Policy, Preprocessing
from tubelet.errors import TubeletError
from tubelet.export.uint8 import to_uint8
from tubelet.export.winograd import to_winograd
from tubelet.export.writer import Variants, write_bundle
from tubelet.media.reader import open_source
from tubelet.models.paper.networks import PaperNetworks, load_paper
from tubelet.models.paper.pipeline import pipeline
from tubelet.models.pipeline import Pipeline

POLICY = Policy(start_score=0.5, keep_score=0.2, keyframe_rate=1.0)  # only the first is read
CALIBRATION_FRAMES, CALIBRATION_GAP, CALIBRATION_BOXES = 8, 20, 16


def export_paper(weights: Path, folder: Path, calibration: Path | None = None) -> Bundle:
    """Fill the empty `folder`. calibration: a video or images, without which there are no INT8 graphs."""
    networks = load_paper(weights)
    if not (networks.settings.temporal or networks.settings.track_rnn):
        missing = "lstm" if networks.settings.regressor else "tpn"
        raise TubeletError(
            f"{weights}: has no trained {missing}; run `tubelet train --preset paper --stage {missing}`"
        )
    images = []
    if calibration:
        source = open_source(calibration)
        gap = min(max((source.length or 0) // CALIBRATION_FRAMES, 1), CALIBRATION_GAP)
        with closing(source.pictures()) as pictures:
            images = [picture.image for picture in islice(pictures, 0, gap * CALIBRATION_FRAMES, gap)]
    return write_paper(pipeline(networks), networks, weights, folder, images)


def write_paper(
    stages: Pipeline, networks: PaperNetworks, weights: Path, folder: Path, images: Sequence[np.ndarray]
) -> Bundle:
    """weights: where `networks` is saved; images: RGB, to set the ranges of INT8 from."""
    settings, samples = networks.settings, _samples(stages, images)
    costly = ("_trunk",) if settings.tail else ("_trunk", "_tail")

    def variants(stage: str, model: onnx.ModelProto) -> Variants:
        if not stage.endswith(costly):
            return {"fp32": model}
        graphs: Variants = {"fp32": to_winograd(model), "fp16": to_half(model)}
        if stage in samples:
            graphs["uint8"] = to_uint8(model, [sample.numpy() for sample in samples[stage]])
        return graphs

    # The RPN is among the bundle's own weights, so nothing is ever fetched by this name.
    pixels = Preprocessing(settings.short_side, settings.long_side, networks.base.mean, networks.base.std)
    detector = Detector("bundle/rpn", "0" * 40, cache.checksum(weights), pixels)
    return write_bundle(
        stages,
        folder,
        preset="paper",
        settings=dataclasses.asdict(settings),
        labels=settings.labels,
        weights=weights,
        detector=detector,
        policy=POLICY,
        variants=variants,
    )


@torch.no_grad()
def _samples(stages: Pipeline, images: Sequence[np.ndarray]) -> Mapping[str, list[Tensor]]:
    """What each trunk and tail is given on `images`, with boxes of all sizes."""
    modules = {name: stage.module.eval() for name, stage in stages.stages.items()}
    samples: dict[str, list[Tensor]] = {}
    generator = torch.Generator().manual_seed(0)
    for image in images:
        (pixels,) = modules["fit_rgb"](torch.from_numpy(image)[None])
        points = torch.rand(1, CALIBRATION_BOXES, 2, 2, generator=generator) * torch.tensor(
            pixels.shape[:1:-1]
        )
        boxes = points.sort(2).values.flatten(2)
        for network in ("base", "tpn"):
            if trunk := modules.get(f"{network}_trunk"):
                samples.setdefault(f"{network}_trunk", []).append(pixels)
                samples.setdefault(f"{network}_tail", []).extend(modules["pool"](*trunk(pixels), boxes))
    return samples
