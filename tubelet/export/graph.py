"""From a stage's module to its FP32 ONNX graph."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from tubelet.bundles.program import Axis
from tubelet.export.samples import sample_inputs, tracing_sizes
from tubelet.models.pipeline import Stage

OPSET, IR_VERSION = 18, 10


class _Functional(nn.Module):
    """A module whose weights come after its inputs, so that the exporter can fold none into another."""

    def __init__(self, module: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *tensors: torch.Tensor) -> Any:
        count = len(tensors) - len(self.names)
        weights = dict(zip(self.names, tensors[count:], strict=True))
        return torch.func.functional_call(self.module, weights, tensors[:count])


def export_graph(stage: Stage, axes: Mapping[str, Axis], stored: Mapping[str, str] = {}) -> onnx.ModelProto:
    """The graph's inputs and outputs are in the stage's order. An output "x" is named "x_out".

    stored: the module's weights that must stay as they are, and the name of each one's initializer.
    """
    state = stage.module.eval().state_dict()
    weights = {name: state[own] for own, name in stored.items()}
    free = {name: torch.export.Dim.DYNAMIC for name, axis in axes.items() if axis.least < axis.most}
    dynamic = [{i: free[size] for i, size in enumerate(spec.shape) if size in free} for spec in stage.inputs]
    dynamic += [{} for _ in weights]
    module = _Functional(stage.module, list(stored)) if stored else stage.module
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            (*sample_inputs(stage, tracing_sizes(stage, axes)), *weights.values()),
            dynamic_shapes=tuple(inspect.signature(module.forward).bind(*dynamic).arguments.values()),
            input_names=[*(spec.name for spec in stage.inputs), *weights],
            output_names=[f"{name}_out" for name in stage.outputs],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    del model.graph.input[len(stage.inputs) :]
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(tensor.numpy(), name) for name, tensor in weights.items() if name in read
    )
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
