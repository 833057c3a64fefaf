"""Puts a detector's stages into a bundle: resize, model and decode, and then the bundle's own `select`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import (
    DETECTOR_WEIGHTS,
    OWN_DETECTOR,
    DetectorModel,
    Manifest,
    Policy,
    StageSpec,
)
from tubelet.bundles.program import Axis, PixelFormat, Program, Step, TensorSpec

FORMATS: tuple[PixelFormat, ...] = get_args(PixelFormat)
MODEL, DECODE, NMS = "detect", "detect_decode", "detect_nms"  # stages
PIXELS, PLACEMENT = "detector_pixels", "detector_placement"  # tensors
DETECTIONS = ("det_boxes", "det_scores", "det_classes")


@dataclass(frozen=True)
class DetectorStages:
    """The stages that a detector adds to a bundle, or changes in it."""

    stages: dict[str, StageSpec]
    checksums: dict[str, str]  # of their graphs
    axes: dict[str, Axis]
    # These four are those of a model, and absent where only the resize stages change.
    labels: tuple[str, ...] = ()
    policy: Policy | None = None
    model: DetectorModel | None = None
    sources: dict[str, str] | None = None  # the checksums of the files beside it that hold its weights


def resize_stage(format: PixelFormat) -> str:
    return f"fit_{format}"


def image_spec(format: PixelFormat) -> TensorSpec:
    channels = (3,) if format in ("rgb", "bgr") else ()
    return TensorSpec("image", "uint8", ("batch", "height", "width", *channels))


def nms_stage(manifest: Manifest) -> str:
    """The one in `select`."""
    kernels = {step.stage: manifest.stages[step.stage].kernel for step in manifest.programs["select"].steps}
    return next(name for name, kernel in kernels.items() if kernel and kernel.kind == "nms")


def with_stages(bundle: Bundle, added: DetectorStages, folder: Path) -> Bundle:
    """folder: where their graphs are."""
    manifest = bundle.manifest
    manifest = replace(
        manifest,
        stages=manifest.stages | added.stages,
        checksums=manifest.checksums | added.checksums,
        axes=manifest.axes | added.axes,
    )
    if added.policy:
        programs = manifest.programs | _programs(manifest, added.stages)
        manifest = replace(manifest, programs=programs, policy=added.policy, detector_model=added.model)
    elsewhere = {**bundle.elsewhere, **{file: folder / file for file in added.checksums}}
    return replace(bundle, manifest=manifest, elsewhere=elsewhere)


def without_detector(bundle: Bundle) -> Bundle:
    manifest = bundle.manifest
    programs = {name: each for name, each in manifest.programs.items() if not name.startswith("detect.")}
    used = {step.stage for program in programs.values() for step in program.steps}
    stages = {name: stage for name, stage in manifest.stages.items() if name in used}
    gone = {DETECTOR_WEIGHTS, OWN_DETECTOR, *(_files(manifest.stages) - _files(stages))}
    checksums = {file: digest for file, digest in manifest.checksums.items() if file not in gone}
    manifest = replace(manifest, stages=stages, programs=programs, checksums=checksums)
    return replace(bundle, manifest=replace(manifest, detector_model=None, own_detector=None))


def _files(stages: Mapping[str, StageSpec]) -> set[str]:
    return {file for stage in stages.values() for file in stage.graphs.values()}


def _programs(manifest: Manifest, stages: Mapping[str, StageSpec]) -> dict[str, Program]:
    def step(name: str) -> Step:
        return Step(name, tuple(spec.name for spec in stages[name].inputs), stages[name].outputs)

    select, usual = manifest.programs["select"], nms_stage(manifest)
    # Suppression at the family's IoU leaves nothing for the usual, higher one to do.
    last = (replace(s, stage=NMS) if s.stage == usual and NMS in stages else s for s in select.steps)
    steps = step(MODEL), step(DECODE), *last
    programs = {f"detect.{format}": (step(resize_stage(format)), *steps) for format in FORMATS}
    programs["detect.pixels"] = steps
    return {name: replace(select, steps=each, captured=True) for name, each in programs.items()}
