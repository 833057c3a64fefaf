"""A user's model as a stage: its own graph, under the names, types and axes that a bundle's stages have."""

from collections.abc import Sequence

import onnx
from onnx import TensorProto, helper

from tubelet.bundles.program import TensorSpec
from tubelet.detectors.graph import declared

QUANTISED = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger"}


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
