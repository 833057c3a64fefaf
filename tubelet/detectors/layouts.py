"""The outputs of each family of detectors, as its makers document them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.schema import build
from tubelet.detectors.canvas import Canvas
from tubelet.detectors.detr import DETR_R50
from tubelet.detectors.policies import DETR_POLICY

Floats = NDArray[np.float32]
Outputs = Mapping[str, Floats]
Size = tuple[int, ...]  # the input's height and width

CONVERTED = "tubelet"  # the metadata entry of a converted Hugging Face model
PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
KNOWN = "Ultralytics YOLO with or without NMS, YOLOX or RF-DETR"


@dataclass(frozen=True)
class Layout:
    canvas: Canvas
    # Gives corners (N, 4) in pixels of the input, and scores (N, classes); or scores and class ids (N, 2).
    decode: Callable[[Outputs, Size], tuple[Floats, Floats]]
    classes: int | None  # None if `decode` gives class ids
    min_score: float
    nms: float | None = None  # the IoU at which it needs suppression
    background: bool = False  # whether the last class may be "no object"


@dataclass(frozen=True)
class Converted:
    """What conversion stores beside a Hugging Face model's logits and boxes."""

    canvas: Canvas
    softmax: bool  # over the classes and "no object", as in DETR; or else a sigmoid for each


def recognise(outputs: Outputs, size: Size, free: bool, metadata: Mapping[str, str]) -> Layout | None:
    """outputs: for a blank input of `size`; free: whether the model takes other sizes."""
    first = next(iter(outputs.values()))
    if CONVERTED in metadata and {"logits", "pred_boxes"} <= outputs.keys():
        stored: Converted = build(Converted, json.loads(metadata[CONVERTED]))
        decode = _queries("pred_boxes", "logits", stored.softmax)
        min_score = DETR_POLICY.start_score if stored.softmax else 0.5
        return Layout(stored.canvas, decode, outputs["logits"].shape[2] - stored.softmax, min_score)
    if (
        {"dets", "labels"} <= outputs.keys()
        and outputs["dets"].shape[2:] == (4,)
        and outputs["labels"].ndim == 3
    ):
        imagenet = DETR_R50.preprocessing
        canvas = Canvas("stretch", size, mean=imagenet.mean, std=imagenet.std)
        return Layout(
            canvas, _queries("dets", "labels", False), outputs["labels"].shape[2], 0.5, background=True
        )
    # Ultralytics' masks, poses, turned boxes and RT-DETR come in shapes that could be mistaken for these.
    foreign = "rtdetr" in metadata.get("description", "").lower().replace("-", "")
    if len(outputs) > 1 or first.ndim != 3 or foreign or metadata.get("task", "detect") != "detect":
        return None
    rows, columns = first.shape[1:]
    cells = {len(_grid(size, strides)): strides for strides in PYRAMIDS}
    letterbox = Canvas("centre", size)
    if free:
        letterbox = replace(letterbox, size=(max(size),) * 2, step=max(32, int(metadata.get("stride", 32))))
    if columns in cells and rows > 4:
        return Layout(letterbox, _yolo, rows - 4, 0.4, nms=0.7)
    if rows in cells and columns > 5:
        decoded = first[0, :, :2].max() > max(size) / 2  # its cells' offsets are near 0 until decoded
        canvas = Canvas("corner", size, std=(1 / 255,) * 3, bgr=True)
        return Layout(canvas, _with_objectness(None if decoded else cells[rows]), columns - 5, 0.5, nms=0.45)
    if rows / 3 in cells and columns > 5:  # YOLOv5, with three anchors a cell
        return Layout(letterbox, _with_objectness(None), columns - 5, 0.4, nms=0.45)
    return Layout(letterbox, _suppressed, None, 0.4) if columns == 6 else None


def _only(outputs: Outputs) -> Floats:
    return next(iter(outputs.values()))[0]


def _corners(boxes: Any) -> Floats:
    """From (N, 4) centres and sides."""
    return np.concatenate([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2], 1)


def _grid(size: Size, strides: tuple[int, ...]) -> Floats:
    """Each cell's column, row and stride (N, 3), level by level and row by row."""
    levels = [
        (np.indices([-(-side // stride) for side in size]).reshape(2, -1), stride) for stride in strides
    ]
    cells = [np.stack([x, y, np.full_like(x, stride)], 1) for (y, x), stride in levels]
    return np.concatenate(cells).astype(np.float32)


def _yolo(outputs: Outputs, size: Size) -> tuple[Floats, Floats]:
    table = _only(outputs).T
    return _corners(table), table[:, 4:]


def _suppressed(outputs: Outputs, size: Size) -> tuple[Floats, Floats]:
    return _only(outputs)[:, :4], _only(outputs)[:, 4:]


def _with_objectness(strides: tuple[int, ...] | None) -> Callable[[Outputs, Size], tuple[Floats, Floats]]:
    """strides: of a YOLOX graph that leaves its boxes as offsets from their cells."""

    def decode(outputs: Outputs, size: Size) -> tuple[Floats, Floats]:
        boxes = table = _only(outputs)
        if strides:
            grid = _grid(size, strides)
            sides = np.exp(table[:, 2:4].clip(max=20))
            boxes = np.concatenate([table[:, :2] + grid[:, :2], sides], 1) * grid[:, 2:]
        return _corners(boxes), table[:, 4:5] * table[:, 5:]

    return decode


def _queries(boxes: str, logits: str, softmax: bool) -> Callable[[Outputs, Size], tuple[Floats, Floats]]:
    def decode(outputs: Outputs, size: Size) -> tuple[Floats, Floats]:
        values = outputs[logits][0]
        total = np.logaddexp.reduce(values, 1, keepdims=True) if softmax else np.logaddexp(values, 0)
        scores = np.exp(values - total)
        extent = np.tile(np.array(size[::-1], np.float32), 2)
        return _corners(outputs[boxes][0]) * extent, scores[:, :-1] if softmax else scores

    return decode
