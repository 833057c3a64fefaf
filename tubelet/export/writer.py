"""From a pipeline to a bundle."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from tqdm import tqdm

from tubelet.engine import cache
from tubelet.engine.bundle import Bundle
from tubelet.engine.manifest import (
    DETECTOR_WEIGHTS,
    MANIFEST,
    WEIGHTS,
    Detector,
    GraphPrecision,
    Kernel,
    Manifest,
    StageSpec,
)
from tubelet.export.graph import export_graph
from tubelet.export.half import to_half
from tubelet.export.parity import ParityError, check_graph
from tubelet.export.quantise import RANGES, to_int8
from tubelet.export.weightless import point_into
from tubelet.models.detr import Detr
from tubelet.models.pipeline import Pipeline, Stage
from tubelet.program import Axis

Graphs = dict[GraphPrecision, str]


def write_bundle(
    pipeline: Pipeline,
    folder: Path,
    *,
    preset: str,
    settings: dict[str, Any],
    labels: tuple[str, ...],
    weights: Path,
    detector: Detector,
    donor: Bundle | None = None,
) -> Bundle:
    """Fill the empty `folder`. Every graph is checked against its module. The detector stays in the cache.

    weights: the trained modules' .safetensors; donor: a bundle whose detector graphs are reused if they fit.
    """
    shutil.copyfile(weights, folder / WEIGHTS)
    stages = {}
    for name, stage in tqdm(pipeline.stages.items(), "Exporting", unit="stage", leave=False, disable=None):
        uses_detector = any(isinstance(module, Detr) for module in stage.module.modules())
        if uses_detector:
            shutil.copyfile(cache.fetch(detector), folder / DETECTOR_WEIGHTS)
        graphs = _reuse(name, stage, pipeline.axes, folder, donor) if uses_detector and donor else None
        graphs = graphs or _export(name, stage, pipeline.axes, folder, uses_detector)
        stages[name] = StageSpec(stage.inputs, stage.outputs, graphs, kernel_of(stage), uses_detector, stage.heavy)
    (folder / DETECTOR_WEIGHTS).unlink(missing_ok=True)
    files = [WEIGHTS, *(file for stage in stages.values() for file in stage.graphs.values())]
    checksums = {file: cache.checksum(folder / file) for file in files}
    manifest = Manifest(
        preset,
        settings,
        labels,
        detector,
        stages,
        pipeline.programs,
        pipeline.axes,
        pipeline.state,
        checksums,
    )
    manifest.write(folder / MANIFEST)
    return Bundle.open(folder)


def kernel_of(stage: Stage) -> Kernel | None:
    entry = getattr(stage.module, "kernel", None)
    return entry and Kernel(*entry)


def _export(name: str, stage: Stage, axes: Mapping[str, Axis], folder: Path, uses_detector: bool) -> Graphs:
    model = export_graph(stage, axes)
    variants: dict[GraphPrecision, onnx.ModelProto] = {"fp32": model}
    if stage.heavy:
        variants["fp16"] = to_half(model)
    if uses_detector:
        ranges = json.loads(RANGES.read_text(encoding="utf-8"))
        variants["int8"] = to_half(to_int8(model, ranges, symmetric=True))
        variants["uint8"] = to_int8(model, ranges, symmetric=False)
    graphs = {precision: f"{name}.{precision}.onnx" for precision in variants}
    for precision, variant in variants.items():
        point_into(variant, folder / WEIGHTS)
        if uses_detector:
            point_into(variant, folder / DETECTOR_WEIGHTS)
        (folder / graphs[precision]).write_bytes(variant.SerializeToString())
        check_graph(folder / graphs[precision], precision, stage, axes)
    return graphs


def _reuse(name: str, stage: Stage, axes: Mapping[str, Axis], folder: Path, donor: Bundle) -> Graphs | None:
    """The donor's graphs, if they hold no trained weights and still compute what the module does."""
    theirs = donor.manifest.stages.get(name)
    if not theirs or (theirs.inputs, theirs.outputs, theirs.heavy) != (
        stage.inputs,
        stage.outputs,
        stage.heavy,
    ):
        return None
    if WEIGHTS.encode() in (donor.folder / theirs.graphs["fp32"]).read_bytes():
        return None
    for file in theirs.graphs.values():
        shutil.copyfile(donor.folder / file, folder / file)
    try:
        check_graph(folder / theirs.graphs["fp32"], "fp32", stage, axes)
    except ParityError:
        return None
    return theirs.graphs
