"""A user's model as a stage: its own graph, under the names, types and axes that a bundle's stages have."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tubelet.bundles.half import DENSE, FEWEST_OUTPUTS, FOLLOWERS, to_half
from tubelet.bundles.program import TensorSpec
from tubelet.detectors.graph import declared

QUANTISED = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger"}
ACTIVATIONS = dict.fromkeys(["Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish"], 1)


def as_stage(
    model: onnx.ModelProto, pixels: TensorSpec, names: Sequence[str], outputs: Sequence[TensorSpec]
) -> None:
    """Changes `model`. names: those of its outputs that become `outputs`."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    (own,) = (value for value in graph.input if value.name not in constants)
    kind = own.type.tensor_type.elem_type
    graph.node.insert(0, helper.make_node("Cast", [pixels.name], [own.name], to=kind))
    for name, spec in zip(names, outputs, strict=True):
        graph.node.append(helper.make_node("Cast", [name], [f"{spec.name}_out"], to=TensorProto.FLOAT))
    del graph.input[:], graph.output[:], graph.value_info[:]
    graph.input.append(declared(pixels))
    for spec in outputs:
        shape = [size if isinstance(size, int) else None for size in spec.shape]
        graph.output.append(helper.make_tensor_value_info(f"{spec.name}_out", TensorProto.FLOAT, shape))
    model.ir_version = max(model.ir_version, 4)  # before it, weights had to be listed as inputs too


def own_precision(model: onnx.ModelProto) -> str:
    """That of the model's layers as its maker exported them."""
    if any(node.op_type in QUANTISED for node in model.graph.node):
        return "int8"
    halves = any(tensor.data_type == TensorProto.FLOAT16 for tensor in model.graph.initializer)
    return "fp16" if halves else "fp32"


def head_tensors(model: onnx.ModelProto) -> set[str]:
    """Those that no wide layer depends on: the last layers' outputs, and the arithmetic on boxes."""
    wide, body = _wide_outputs(model), set[str]()
    for node in reversed(model.graph.node):
        if node.output[0] in wide or body.intersection(node.output):
            body.update(node.input)
    return {name for node in model.graph.node for name in node.output} - body


def _wide_outputs(model: onnx.ModelProto) -> set[str]:
    shapes = {tensor.name: tensor.dims for tensor in model.graph.initializer}

    def wide(node: onnx.NodeProto) -> bool:
        shape = shapes.get(node.input[1]) or [FEWEST_OUTPUTS]
        return (shape[0] if node.op_type == "Conv" else min(shape)) >= FEWEST_OUTPUTS

    return {node.output[0] for node in model.graph.node if node.op_type in DENSE and wide(node)}


def half_precision(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """A copy with its wide layers in FP16, weights and all. None if it has none, or cannot be rewritten."""
    wide = _wide_outputs(model)
    nested = any(attribute.HasField("g") for node in model.graph.node for attribute in node.attribute)
    if nested or not wide:
        return None
    half = to_half(model, {**FOLLOWERS, **ACTIVATIONS}, head_tensors(model) - wide)
    weights, nodes = {tensor.name: tensor for tensor in half.graph.initializer}, []
    for node in half.graph.node:
        if node.op_type == "Cast" and node.input[0] in weights and node.attribute[0].i == TensorProto.FLOAT16:
            values, most = numpy_helper.to_array(weights[node.input[0]]), np.finfo(np.float16).max
            name = node.output[0]
            weights[name] = numpy_helper.from_array(values.clip(-most, most).astype(np.float16), name)
        else:
            nodes.append(node)
    read = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in read]
    half.graph.CopyFrom(helper.make_graph(nodes, half.graph.name, half.graph.input, half.graph.output, kept))
    return half
