"""From a stage's module to its FP32 ONNX graph."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import onnx
import torch

from tubelet.bundles.program import Axis
from tubelet.export.samples import sample_inputs, tracing_sizes
from tubelet.models.pipeline import Stage

OPSET, IR_VERSION = 18, 10


def export_graph(stage: Stage, axes: Mapping[str, Axis]) -> onnx.ModelProto:
    """The graph's inputs and outputs are in the stage's order. An output "x" is named "x_out"."""
    free = {name: torch.export.Dim.DYNAMIC for name, axis in axes.items() if axis.least < axis.most}
    dynamic = [{i: free[size] for i, size in enumerate(spec.shape) if size in free} for spec in stage.inputs]
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            stage.module.eval(),
            sample_inputs(stage, tracing_sizes(stage, axes)),
            dynamic_shapes=tuple(inspect.signature(stage.module.forward).bind(*dynamic).arguments.values()),
            input_names=[spec.name for spec in stage.inputs],
            output_names=[f"{name}_out" for name in stage.outputs],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    _strip(model)
    _name_axes(model, stage)
    return model


def _strip(model: onnx.ModelProto) -> None:
    """Drop the exporter's notes, which hold this machine's paths, and shapes that runtimes infer anew."""
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        node.ClearField("name")


def _name_axes(model: onnx.ModelProto, stage: Stage) -> None:
    """Give the inputs' axes their names in the manifest, which also tells runtimes which are equal."""
    names = {}
    for value, spec in zip(model.graph.input, stage.inputs, strict=True):
        for dim, size in zip(value.type.tensor_type.shape.dim, spec.shape, strict=True):
            if dim.dim_param:
                names[dim.dim_param] = dim.dim_param = str(size)
    for value in model.graph.output:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in names:
                dim.dim_param = names[dim.dim_param]
            elif dim.dim_param:
                dim.ClearField("dim_param")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, none of which a user can act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)
