"""Puts a graph's convolutional trunk in 8 bits with Q/DQ nodes. The weights stay FP32 until it loads."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

RANGES = Path(__file__).with_name("detr_ranges.json")  # written by calibrate.py


def trunk_tensors(model: onnx.ModelProto) -> dict[str, str]:
    """The names of the activations that get a range, by labels that outlast a new export.

    The trunk is every convolution but the last, with the sums, ReLUs and pooling that follow them.
    """
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    tensors = {"input": convs[0].input[0]}
    layer_of = {
        conv.output[0]: conv.input[1].rpartition("trunk.")[2].removesuffix(".weight") for conv in convs[:-1]
    }
    for node in model.graph.node:
        if node.op_type == "Add" and node.input[0] in layer_of:
            layer_of[node.output[0]] = layer_of[node.input[0]] + ".sum"
        elif node.op_type in ("Relu", "MaxPool") and node.input[0] in layer_of:
            layer_of[node.output[0]] = f"{layer_of[node.input[0]]}.{node.op_type.lower()}"
    before_relu = {node.input[0] for node in model.graph.node if node.op_type == "Relu"}
    return tensors | {label: name for name, label in layer_of.items() if name not in before_relu}


def to_int8(
    model: onnx.ModelProto, ranges: Mapping[str, Sequence[float]], *, symmetric: bool
) -> onnx.ModelProto:
    """A quantised copy. ranges: the low and high end of each of `trunk_tensors`.

    TensorRT takes only symmetric activations, and fuses a sum whose first term is left in floating point.
    ONNX Runtime's CPU kernels want unsigned ones, with every term quantised; they then absorb the ReLUs.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    del graph.node[:]
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    spans = {name: ranges[label.removesuffix(".maxpool")] for label, name in trunk_tensors(model).items()}
    convs = [node.output[0] for node in model.graph.node if node.op_type == "Conv"][:-1]
    if symmetric:
        for node in model.graph.node:
            if node.op_type == "Add":
                spans.pop(node.input[0], None)
    rounded: dict[str, str] = {}

    def round_trip(name: str, scale: np.ndarray, zero: np.ndarray) -> str:
        if name not in rounded:
            stored = [f"{name}.scale", f"{name}.zero"]
            graph.initializer.extend(map(numpy_helper.from_array, (scale, zero), stored))
            graph.node.append(helper.make_node("QuantizeLinear", [name, *stored], [f"{name}.q"], axis=0))
            graph.node.append(
                helper.make_node("DequantizeLinear", [f"{name}.q", *stored], [f"{name}.dq"], axis=0)
            )
            rounded[name] = f"{name}.dq"
        return rounded[name]

    for node in model.graph.node:
        inputs = [
            round_trip(name, *_activation_grid(*spans[name], symmetric=symmetric))
            if name in spans and node.op_type != "Shape"
            else name
            for name in node.input
        ]
        if node.output[0] in convs:
            weight = numpy_helper.to_array(weights[inputs[1]])
            inputs[1] = round_trip(inputs[1], *_weight_grid(weight, paired=not symmetric))
        graph.node.append(node)
        graph.node[-1].input[:] = inputs
    return result


def _activation_grid(low: float, high: float, *, symmetric: bool) -> tuple[np.ndarray, np.ndarray]:
    if symmetric:
        return np.array(max(-low, high) / 127, np.float32), np.array(0, np.int8)
    scale = (high - low) / 255
    return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)


def _weight_grid(weight: np.ndarray, *, paired: bool) -> tuple[np.ndarray, np.ndarray]:
    """One scale for each output channel. Its floor keeps a dead channel's bias within 32 bits.

    paired: AVX2 adds two neighbouring products in 16 bits, so the sum of their weights must fit a byte too.
    """
    largest = np.abs(weight).max((1, 2, 3))
    if paired:
        taps = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)  # in ONNX Runtime's order
        largest = np.maximum(largest, np.abs(taps[:, :-1:2] + taps[:, 1::2]).max(1, initial=0))
    return np.maximum(largest, largest.max() * 1e-3) / np.float32(127), np.zeros(len(weight), np.int8)
