"""Rewrites an FP32 graph so that its dense work runs in FP16."""

from collections.abc import Container, Mapping

import onnx
from onnx import TensorProto, helper

DENSE = {"Conv", "Gemm", "MatMul"}
FEWEST_OUTPUTS = 8  # a narrower layer gains nothing from tensor cores, and is likely to give coordinates
# These stay in FP16 if their data comes in FP16. The value is how many of their inputs are data.
FOLLOWERS = {
    **dict.fromkeys(["Relu", "MaxPool", "AveragePool", "Resize", "Reshape", "Transpose"], 1),
    **dict.fromkeys(["Flatten", "Squeeze", "Unsqueeze", "Slice", "Split", "Shape"], 1),
    **dict.fromkeys(["Add", "Mul", "Concat"], None),
}


def to_half(
    model: onnx.ModelProto, followers: Mapping[str, int | None] = FOLLOWERS, kept: Container[str] = ()
) -> onnx.ModelProto:
    """A copy in which all else, norms and softmax included, stays FP32, as do inputs, outputs and weights.

    Weights are cast by nodes, so they can still point into an FP32 file. INT8 layers are left alone.
    kept: tensors that are to be computed in FP32 whatever gives them.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model)
    del result.graph.node[:]
    constants = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    quantised = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    halves: set[str] = set()  # the tensors that are computed in FP16
    casts: set[str] = set()

    def as_type(name: str, half: bool) -> str:
        if (name in halves) != half and name not in casts:
            casts.add(name)
            source, target = (name, _half(name)) if half else (_half(name), name)
            to = TensorProto.FLOAT16 if half else TensorProto.FLOAT
            result.graph.node.append(helper.make_node("Cast", [source], [target], to=to))
        return _half(name) if half else name

    for node in model.graph.node:
        data = node.input[: followers.get(node.op_type)]
        if node.op_type in DENSE:
            half = not _narrow(node, constants) and node.input[1] not in quantised
        else:
            varying = {name for name in data if name not in constants}
            half = node.op_type in followers and bool(varying) and varying <= halves
        half = half and node.output[0] not in kept
        inputs = [name and as_type(name, half and i < len(data)) for i, name in enumerate(node.input)]
        result.graph.node.append(node)
        result.graph.node[-1].input[:] = inputs
        if half and node.op_type != "Shape":
            halves.update(node.output)
            result.graph.node[-1].output[:] = map(_half, node.output)
    for output in model.graph.output:
        as_type(output.name, half=False)
    return result


def _half(name: str) -> str:
    return f"{name}.half"


def _narrow(node: onnx.NodeProto, constants: dict[str, tuple[int, ...]]) -> bool:
    shape = constants.get(node.input[1], ())
    return node.op_type != "Conv" and bool(shape) and min(shape) < FEWEST_OUTPUTS
