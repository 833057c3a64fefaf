"""A detector's decode stage as an ONNX graph: from a model's outputs to its best boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx

from tubelet.bundles.program import TensorSpec
from tubelet.detectors.description import FEWEST_DETECTIONS, MOST_DETECTIONS, Description
from tubelet.detectors.graph import Graph, Value
from tubelet.detectors.layouts import cell_grid
from tubelet.detectors.names import UNUSED, class_ids
from tubelet.detectors.wiring import DETECTIONS

REPEAT_IOU = 0.7
FAINT = 0.05  # no track takes a lower score by default


class Candidates(NamedTuple):
    boxes: Value  # (B, 4, N) corners
    scores: Value  # (B, 1, N)
    classes: Value  # (B, classes, N) or (B, N, classes) scores; or (B, 1, N) class ids
    axis: int | None  # of the classes; None for ids


def decode_graph(description: Description, inputs: Sequence[TensorSpec], rows: int | None) -> onnx.ModelProto:
    """inputs: the model's outputs, then any placement; rows: its candidates, if they are always as many."""
    graph = Graph()
    values = [graph.input(spec) for spec in inputs]
    found = _candidates(graph, description, values)
    count = MOST_DETECTIONS if rows is None else min(max(rows, FEWEST_DETECTIONS), MOST_DETECTIONS)
    scores = graph.op("Where", found.scores > 0.0, found.scores, 0.0)  # NaN too
    keys = scores if rows == count else _repeats_last(graph, found.boxes, scores)
    spare = count if rows is None else max(count - rows, 0)
    if spare:
        keys, scores = (each("Pad", [0, 0, 0, 0, 0, spare]) for each in (keys, scores))
    order = keys("TopK", [count], axis=2, output=1)
    scores = scores("GatherElements", order, axis=2)
    if spare:
        order = order("Min", found.boxes.size(2) - 1)

    def taken(table: Value, axis: int = 1) -> Value:
        """The chosen candidates of a table whose columns lie along `axis`."""
        if axis == 2:
            return table("GatherND", order("Transpose", perm=[0, 2, 1]), batch_dims=1)
        return table("GatherElements", order("Expand", graph.join(1, table.size(1), 1)), axis=2)

    boxes = _in_view(graph, description, taken(found.boxes)("Transpose", perm=[0, 2, 1]), values[-1])
    known = np.array(class_ids(description.names))
    if found.axis is None:
        slots = taken(found.classes)("Squeeze", [1]).long()("Max", 0)("Min", len(known) - 1)
    else:
        slots = taken(found.classes, found.axis)("ArgMax", axis=found.axis, keepdims=0)
    classes = graph.op("Gather", known, slots)
    finite = boxes("Abs")("ReduceSum", [2]) < 1e6
    scores = graph.op("Where", finite("Squeeze", [2]) & (classes > -1), scores("Squeeze", [1]), 0.0)
    boxes = graph.op("Where", finite, boxes, 0.0)("Clip", 0.0, 1.0)
    return graph.model(dict(zip(DETECTIONS, (boxes, scores, classes("Max", 0)), strict=True)))


def _candidates(graph: Graph, description: Description, values: Sequence[Value]) -> Candidates:
    decoder, table, axis = description.decoder, values[0], 1 if description.decoder == "cells" else 2
    if decoder in ("corners", "centres"):  # a graph with its own NMS may give no rows at all
        table = table("Pad", [0, 0, 0, 0, 1, 0])

    def columns(start: int, stop: int) -> Value:
        part = table.slice(axis, start, stop)
        return part if axis == 1 else part("Transpose", perm=[0, 2, 1])

    first, second = columns(0, 2), columns(2, 4)
    if decoder == "offsets":
        assert description.canvas.size
        grid = cell_grid(description.canvas.size, description.strides).T
        first, second = (first + grid[:2]) * grid[2:], second("Min", 20.0)("Exp") * grid[2:]
    if decoder != "corners":
        first, second = first - second * 0.5, first + second * 0.5
    boxes = graph.join(first, second, axis=1)
    if decoder in ("corners", "centres"):
        return Candidates(boxes, columns(4, 5), columns(5, 6), None)
    objectness = decoder in ("objectness", "offsets")
    start = 0 if decoder in ("sigmoid", "softmax") else 4 + objectness
    if not start:
        table = values[1]("Softmax", axis=2) if decoder == "softmax" else values[1]("Sigmoid")
    classes = table.slice(axis, start, start + len(description.names))
    if UNUSED in description.names:
        used = np.array([name != UNUSED for name in description.names], np.float32)
        classes = classes * (used[:, None] if axis == 1 else used)
    scores = classes("ReduceMax", [axis], keepdims=0)("Unsqueeze", [1])
    return Candidates(boxes, scores * columns(4, 5) if objectness else scores, classes, axis)


def _repeats_last(graph: Graph, boxes: Value, scores: Value) -> Value:
    """Keys to choose candidates by. In a crowd, cells that repeat a better neighbour are left out first."""
    (before, left), (after, right) = (
        (boxes.slice(2, *ends), scores.slice(2, *ends)) for ends in ((0, -1), (1,))
    )

    def area(low: Value, high: Value) -> Value:
        sides = (high.slice(1, 2) - low.slice(1, 0, 2))("Relu")
        return sides.slice(1, 0, 1) * sides.slice(1, 1)

    shared = area(before("Max", after), before("Min", after))
    same = shared * (1 + 1 / REPEAT_IOU) > area(before, before) + area(after, after)
    same, wins = same.float(), (right > left).float()
    repeats = (same * wins)("Pad", [0, 0, 0, 0, 0, 1]) + (same - same * wins)("Pad", [0, 0, 1, 0, 0, 0])
    return graph.op("Where", repeats > 0.0, scores("Min", scores * 0.01 + 0.99 * FAINT), scores)


def _in_view(graph: Graph, description: Description, boxes: Value, placement: Value) -> Value:
    """boxes: (B, D, 4) corners in the input. Returns them from 0 to 1 of the picture."""
    canvas = description.canvas
    if not canvas.place:
        assert description.fractions
        return boxes
    if description.fractions:
        assert canvas.size
        boxes = boxes * np.array(canvas.size[::-1] * 2, np.float32)
    origin, end = (placement("Gather", [corner * 2], axis=1) for corner in ([0, 1], [2, 3]))
    return (boxes - origin) / (end - origin)
