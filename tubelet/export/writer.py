"""From a pipeline to a bundle."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from torch import nn
from tqdm import tqdm

from tubelet.bundles import cache
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.half import to_half
from tubelet.bundles.manifest import (
    DETECTOR_WEIGHTS,
    MANIFEST,
    WEIGHTS,
    Detector,
    GraphPrecision,
    Kernel,
    Manifest,
    Policy,
    StageSpec,
)
from tubelet.bundles.weights import read_header
from tubelet.export.fingerprint import fingerprint
from tubelet.export.graph import export_graph
from tubelet.export.parity import check_graph
from tubelet.export.quantise import RANGES, to_int8
from tubelet.export.weightless import point_into
from tubelet.models.detr.network import Detr
from tubelet.models.pipeline import Pipeline, Stage

Graphs = dict[GraphPrecision, str]
Variants = dict[GraphPrecision, onnx.ModelProto]


def write_bundle(
    pipeline: Pipeline,
    folder: Path,
    *,
    preset: str,
    settings: dict[str, Any],
    labels: tuple[str, ...],
    weights: Path,
    detector: Detector,
    policy: Policy,
    given_policy: Policy | None = None,
    groups: tuple[int, ...] = (),
    trained: nn.Module | None = None,
    donor: Bundle | None = None,
    variants: Callable[[str, onnx.ModelProto], Variants] | None = None,
) -> Bundle:
    """Fill the empty `folder`. Every graph is checked against its module. The detector stays in the cache.

    weights: the trained modules' .safetensors; donor: a bundle that lends its unchanged stages' graphs;
    trained: the module saved in `weights`, if the graphs must hold nothing of it, so that other weights fit;
    variants: a preset's own way from a stage's name and FP32 graph to its graph at each precision.
    """
    shutil.copyfile(weights, folder / WEIGHTS)
    # Taken first: a source file may be edited during the minutes that an export takes.
    stored = {name: stored_weights(stage, trained) for name, stage in pipeline.stages.items()}
    stamps = {
        name: fingerprint(stage, pipeline.axes, stored[name]) for name, stage in pipeline.stages.items()
    }
    stages = {}
    for name, stage in tqdm(pipeline.stages.items(), "Exporting", unit="stage", leave=False, disable=None):
        uses_detector = any(isinstance(module, Detr) for module in stage.module.modules())
        graphs = _reuse(name, stamps[name], folder, donor)
        if graphs is None:
            if uses_detector:
                shutil.copyfile(cache.fetch(detector), folder / DETECTOR_WEIGHTS)
            model = export_graph(stage, pipeline.axes, stored[name])
            model.metadata_props.add(key="fingerprint", value=stamps[name])
            models = variants(name, model) if variants else _variants(model, stage.heavy, uses_detector)
            graphs = _save(name, models, folder, uses_detector)
            for precision, file in graphs.items():
                check_graph(folder / file, precision, stage, pipeline.axes)
        stages[name] = StageSpec(
            stage.inputs,
            stage.outputs,
            graphs,
            kernel_of(stage),
            uses_detector,
            stage.heavy,
            stage.rowwise,
            saturates=bool(variants) or not uses_detector,
        )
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
        policy,
        given_policy or policy,
        pipeline.options,
        groups,
        context=pipeline.context,
    )
    manifest.write(folder / MANIFEST)
    return Bundle.open(folder)


def stored_weights(stage: Stage, trained: nn.Module | None) -> dict[str, str]:
    """By their names in the stage, the names in `trained` of the weights that the two share."""
    names = (
        {id(tensor): name for name, tensor in trained.state_dict(keep_vars=True).items()} if trained else {}
    )
    own = stage.module.state_dict(keep_vars=True)
    return {name: names[id(tensor)] for name, tensor in own.items() if id(tensor) in names}


def kernel_of(stage: Stage) -> Kernel | None:
    entry = getattr(stage.module, "kernel", None)
    return entry and Kernel(*entry)


def _variants(model: onnx.ModelProto, heavy: bool, uses_detector: bool) -> Variants:
    variants: Variants = {"fp32": model}
    if heavy:
        variants["fp16"] = to_half(model)
    if uses_detector:
        ranges = json.loads(RANGES.read_text(encoding="utf-8"))
        variants["int8"] = to_half(to_int8(model, ranges, symmetric=True))
        variants["uint8"] = to_int8(model, ranges, symmetric=False)
    return variants


def _save(name: str, variants: Variants, folder: Path, uses_detector: bool) -> Graphs:
    graphs = {precision: f"{name}.{precision}.onnx" for precision in variants}
    for precision, variant in variants.items():
        point_into(variant, folder / WEIGHTS)
        if uses_detector:
            point_into(variant, folder / DETECTOR_WEIGHTS)
        (folder / graphs[precision]).write_bytes(variant.SerializeToString())
    return graphs


def _reuse(name: str, stamp: str, folder: Path, donor: Bundle | None) -> Graphs | None:
    """The donor's graphs, if they came from this very stage and any weights that they read lie as before."""
    if donor is None or name not in donor.manifest.stages:
        return None
    graphs = donor.manifest.stages[name].graphs
    data = (donor.folder / graphs["fp32"]).read_bytes()
    same_layout = read_header(donor.weights) == read_header(folder / WEIGHTS)
    if stamp.encode() not in data or (WEIGHTS.encode() in data and not same_layout):
        return None
    for file in graphs.values():
        shutil.copyfile(donor.folder / file, folder / file)
    return graphs
