"""Rewrites 3x3 convolutions of small maps as matrix products, by Winograd's minimal filtering.

A 7x7 tile takes 81 products for each pair of channels, in place of 441. It is for FP32: 16 bits are too few.
"""

from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

TILE = 7
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, -4)  # and infinity
FEWEST_CHANNELS = 128  # with fewer, the transforms cost what they save


def to_winograd(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy. Weights are transformed by nodes, which a runtime folds when it loads the graph."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    del graph.node[:]
    values = onnx.shape_inference.infer_shapes(model).graph.value_info
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values}
    weights = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if _suits(node, shapes.get(node.input[0], []) if node.input else [], weights):
            _rewrite(graph, node, shapes[node.input[0]][2], *weights[node.input[1]][:2])
        else:
            graph.node.append(node)
    return result


def _suits(node: onnx.NodeProto, shape: list[int], weights: dict[str, tuple[int, ...]]) -> bool:
    if node.op_type != "Conv" or shape[2:] not in ([TILE] * 2, [2 * TILE] * 2):
        return False
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    plain = {"strides": [1, 1], "dilations": [1, 1], "group": 1}
    size = weights.get(node.input[1], ())
    return (
        size[2:] == (3, 3)
        and min(size[:2]) >= FEWEST_CHANNELS
        and given.get("pads") == [1] * 4
        and all(given.get(name, value) == value for name, value in plain.items())
    )


@cache
def transforms(side: int) -> tuple[np.ndarray, ...]:
    """For `side` cells and their P points: of the input (P, side), filter (P * P, 9) and output (P, side)."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])

    tiles, padded = side // TILE, np.eye(side + 2)[:, 1:-1]
    spread = np.linalg.inv(evaluation(TILE + 2)).T
    inward = np.vstack([spread @ padded[i * TILE :][: TILE + 2] for i in range(tiles)])
    outward = np.kron(np.eye(tiles), evaluation(TILE))
    filtering = np.tile(evaluation(3), (tiles, 1))
    return tuple(matrix.astype(np.float32) for matrix in (inward, np.kron(filtering, filtering), outward))


def _rewrite(graph: onnx.GraphProto, conv: onnx.NodeProto, side: int, outputs: int, inputs: int) -> None:
    (x, weight, *bias), (y,) = conv.input, conv.output

    def constant(value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, f"{y}.constant{len(graph.initializer)}"))
        return graph.initializer[-1].name

    def node(operator: str, *operands: str, **attributes: Any) -> str:
        graph.node.append(helper.make_node(operator, operands, [f"{y}.{len(graph.node)}"], **attributes))
        return graph.node[-1].output[0]

    def reshape(name: str, *shape: int) -> str:
        return node("Reshape", name, constant(np.array(shape, np.int64)))

    inward, filtering, outward = transforms(side)
    points = len(inward)
    taps = reshape(node("Transpose", weight, perm=[2, 3, 1, 0]), 9, -1)
    filters = reshape(node("MatMul", constant(filtering), taps), points**2, inputs, outputs)
    # Each product takes one axis from an end of the tensor to the other end, so nothing is transposed.
    for _ in range(2):
        x = node("Gemm", constant(inward), reshape(x, -1, side), transB=1)
    x = node("MatMul", reshape(x, points**2, -1, inputs), filters)
    for _ in range(2):
        x = node("Gemm", reshape(x, points, -1), constant(outward), transA=1)
    result = reshape(x, -1, outputs, side, side)
    if bias:
        node("Add", result, reshape(bias[0], -1, 1, 1))
    graph.node[-1].output[0] = y
