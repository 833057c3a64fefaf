"""Tells a model's family from what it gives, and describes it as its makers document it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.schema import build
from tubelet.bundles.sizing import Canvas
from tubelet.detectors.base import SPARE_FIRST, SPARE_LAST
from tubelet.detectors.description import Decoder, Description
from tubelet.detectors.detr import DETR_R50
from tubelet.detectors.policies import POLICIES

Outputs = Mapping[str, NDArray[np.float32]]
Size = tuple[int, ...]  # the input's height and width

CONVERTED = "tubelet"  # the metadata entry of a converted Hugging Face model
RF_DETR = "rfdetr_inference"  # and that of RF-DETR's exports
PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
KNOWN = "Ultralytics (YOLO or RT-DETR), YOLOv5, YOLOv6, YOLOX or RF-DETR"
LEAST_LETTERBOX = 128  # a graph that picks its 300 best cells needs as many
LEAST_SIDE = 32
ZERO, ONE = (0.0,) * 3, (1.0,) * 3


@dataclass(frozen=True)
class Processor:
    """What a Hugging Face model's processor does. Colours are from 0 to 1."""

    place: Literal["stretch", "corner"]
    size: tuple[int, ...]  # height and width; with a `step`, the most for the short and the long side
    step: int  # 1 if the model takes any size, or else 0
    mean: tuple[float, ...]
    std: tuple[float, ...]
    limits: tuple[int, ...] = ()  # in a corner: the most for the picture's short and long side


@dataclass(frozen=True)
class Converted:
    """What conversion stores beside a Hugging Face model's logits and boxes."""

    canvas: Processor
    softmax: bool  # over the classes and "no object", as in DETR; or else a sigmoid for each


def fitting(outputs: Outputs, size: Size, free: bool, metadata: Mapping[str, str]) -> list[Description]:
    """Every layout that has these shapes. outputs: for an input of `size`; free: if others are taken too."""
    if CONVERTED in metadata and {"logits", "pred_boxes"} <= outputs.keys():
        return [_converted(build(Converted, json.loads(metadata[CONVERTED])))]
    if {"dets", "labels"} <= outputs.keys():
        shapes = outputs["dets"].shape, outputs["labels"].shape
        fits = shapes[0][2:] == (4,) and len(shapes[1]) == 3 and shapes[0][1] == shapes[1][1]
        return _rf_detr(size, rf_detr_metadata(metadata)) if fits else []
    (name, table), *others = outputs.items()
    # Ultralytics' masks, poses and turned boxes come in shapes that could be mistaken for these.
    if others or table.ndim != 3 or metadata.get("task", "detect") != "detect":
        return []
    rows, columns = table.shape[1:]
    pyramids = {len(cell_grid(size, strides)): strides for strides in PYRAMIDS}
    letterbox = fixed = Canvas(size=size, mean=ZERO, std=ONE, place="centre", antialias=False)
    if free:
        step = max(32, int(metadata.get("stride", 32)))
        letterbox = replace(fixed, size=None, long=max(size), step=step, least=min(LEAST_LETTERBOX, *size))

    def yolo(layout: str, decoder: Decoder, nms: float | None) -> Description:
        return Description(layout, letterbox, (name,), decoder, POLICIES["yolo"], nms=nms)

    if columns in pyramids and rows > 4:
        return [yolo("yolo", "cells", 0.7)]
    if rows in pyramids and columns > 5:
        decoded = table[0, :, :2].max() > max(size) / 2  # its cells' offsets are near 0 until decoded
        canvas = replace(fixed, std=(1 / 255,) * 3, place="corner", bgr=True)
        decoder: Decoder = "objectness" if decoded else "offsets"
        yolox = Description("yolox", canvas, (name,), decoder, POLICIES["yolox"], False, pyramids[rows], 0.45)
        return [yolox, yolo("yolov6", "objectness", 0.45)] if decoded else [yolox]
    if rows / 3 in pyramids and columns > 5:  # three anchors a cell
        return [yolo("yolov5", "objectness", 0.45)]
    found = [yolo("yolo-nms", "corners", None)] if columns == 6 else []
    if columns > 4 and rows and table.min() >= 0 and table[..., :5].max() <= 1 and table[..., 2:4].min() > 0:
        picked = columns == 6 and not (table[..., 5] % 1).any()  # later exports pick each box's class
        canvas, decoder = replace(fixed, place=None), "centres" if picked else "scores"
        found.append(Description("rt-detr", canvas, (name,), decoder, POLICIES["rt-detr"], fractions=True))
    return found


def told_apart(found: Sequence[Description], outputs: Outputs) -> list[Description]:
    """Of layouts with the same shapes, those that the model's values leave."""
    layouts = {each.layout: each for each in found}
    if "rt-detr" in layouts:  # every box is a sigmoid's, where YOLO's are pixels or zeros
        return [layouts["rt-detr"]]
    if "yolov6" in layouts and (outputs[layouts["yolov6"].outputs[0]][..., 4] == 1).all():
        return [layouts["yolov6"]]  # it has had no objectness since version 2
    return list(found)


def class_slots(description: Description, outputs: Outputs) -> int | None:
    """How many classes the model scores. None if it gives class ids."""
    shape = outputs[description.outputs[-1]].shape
    if description.decoder in ("corners", "centres"):
        return None
    others = {"cells": 4, "scores": 4, "objectness": 5, "offsets": 5, "sigmoid": 0, "softmax": 1}
    return shape[1 if description.decoder == "cells" else 2] - others[description.decoder]


def cell_grid(size: Size, strides: tuple[int, ...]) -> NDArray[np.float32]:
    """Each cell's column, row and stride (N, 3), level by level and row by row."""
    levels = []
    for stride in strides:
        rows, columns = np.indices([-(-side // stride) for side in size]).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], 1))
    return np.concatenate(levels).astype(np.float32)


def rf_detr_metadata(metadata: Mapping[str, str]) -> dict[str, Any]:
    return build(dict[str, Any], json.loads(metadata.get(RF_DETR, "{}")))


def _rf_detr(size: Size, stored: dict[str, Any]) -> list[Description]:
    usual = {"means": DETR_R50.preprocessing.mean, "stds": DETR_R50.preprocessing.std}
    mean, std = (build(tuple[float, ...], stored.get(key, list(usual[key])), key) for key in usual)
    if (len(mean), len(std)) != (3, 3) or min(std) <= 0:
        return []
    canvas = Canvas(size=size, mean=mean, std=std, antialias=False)
    return [
        Description(layout, canvas, ("dets", "labels"), "sigmoid", POLICIES["rt-detr"], fractions=True)
        for layout in (SPARE_FIRST, SPARE_LAST)
    ]


def _converted(stored: Converted) -> Description:
    given = stored.canvas
    canvas = Canvas(size=given.size, mean=given.mean, std=given.std, antialias=True)
    if given.step:
        canvas = replace(canvas, size=None, short=given.size[0], long=given.size[1], least=LEAST_SIDE)
    elif given.place == "corner":  # padding is zero once normalised
        short, long = given.limits or (None, None)
        canvas = replace(canvas, place="corner", fill=given.mean, short=short, long=long)
    decoder: Decoder = "softmax" if stored.softmax else "sigmoid"
    policy = POLICIES["detr" if stored.softmax else "rt-detr"]
    return Description("hugging-face", canvas, ("pred_boxes", "logits"), decoder, policy, fractions=True)
