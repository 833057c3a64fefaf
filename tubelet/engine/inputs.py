"""Checks what callers give a stream, and puts it in the form that the graphs read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tubelet.engine.manifest import Manifest
from tubelet.errors import TubeletError
from tubelet.frame import Detections
from tubelet.program import PixelFormat
from tubelet.sizing import frame_size

Mode = Literal["clip", "live"]

DEFAULT_BUDGET = 1 / 8
LONGEST_GAP = 100  # frames between keyframes; clip mode keeps them all in memory
LARGEST_SIDE = 8192
NEVER = 1e30
LAYOUTS = {
    "rgb": "(H, W, 3)",
    "bgr": "(H, W, 3)",
    "grey": "(H, W)",
    "nv12": "(H * 3 / 2, W) with H and W even",
}


@dataclass(frozen=True)
class StreamOptions:
    min_score: float
    every: float  # 0 is "auto"
    budget: float
    wanted: tuple[bool, ...]  # for each class
    detector: bool
    anchors: Detections | None = None  # the boxes to follow

    def following(self, boxes: NDArray[np.float32]) -> "StreamOptions":
        anchors = Detections(boxes, np.ones(len(boxes), np.float32), np.zeros(len(boxes), np.int64))
        return replace(self, every=NEVER, anchors=anchors)

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        options = [self.min_score, self.every, self.budget, self.anchors is not None]
        return {"options": np.array([options], np.float32), "wanted": np.array([self.wanted], np.float32)}


def stream_options(
    manifest: Manifest,
    mode: str,
    every: int | str,
    budget: float,
    classes: Sequence[str] | None,
    min_score: float | None,
    detector: bool,
) -> StreamOptions:
    if mode not in get_args(Mode):
        raise TubeletError(f"mode {mode!r}: unknown; choose clip or live")
    if f"{mode}.rgb" not in manifest.programs:
        raise TubeletError(
            f"the {manifest.preset} preset looks ahead, so it cannot run live; track in clip mode"
        )
    if detector and "detect.rgb" not in manifest.programs:
        raise TubeletError("the bundle has no detector of its own; give it detections")
    longest = min(LONGEST_GAP, manifest.axes["frames"].most - 1)
    if every != "auto" and not (isinstance(every, Integral) and 1 <= int(every) <= longest):
        raise TubeletError(f"every {every!r}: choose auto or a whole number from 1 to {longest}")
    if not (isinstance(budget, Real) and 0.02 <= float(budget) <= 1):
        raise TubeletError(f"budget {budget!r}: choose a share of the frames from 0.02 to 1")
    min_score = manifest.detector.min_score if min_score is None else min_score
    if not (isinstance(min_score, Real) and 0 <= float(min_score) <= 1):
        raise TubeletError(f"min_score {min_score!r}: choose a number from 0 to 1")
    labels = [label.casefold() for label in manifest.labels]
    names = [classes] if isinstance(classes, str) else labels if classes is None else classes
    names = [str(name).strip().casefold() for name in names]
    for name in names or [""]:
        if name not in labels:
            raise TubeletError(f"class {name!r}: unknown; choose from {', '.join(manifest.labels)}")
    wanted = tuple(label in names for label in labels)
    return StreamOptions(min_score, 0 if every == "auto" else int(every), budget, wanted, detector)


def check_image(image: Any, format: PixelFormat) -> NDArray[np.float32]:
    """Returns (width, height, width, height)."""
    if format not in LAYOUTS:
        raise TubeletError(f"format {format!r}: unknown; choose from {', '.join(LAYOUTS)}")
    if not hasattr(image, "shape") or not hasattr(image, "dtype"):
        raise TubeletError(f"the frame is {type(image).__name__}, not an array; did reading it fail?")
    shape = tuple(image.shape)
    fits = shape[2:] == (3,) if format in ("rgb", "bgr") else len(shape) == 2
    if not fits or (format == "nv12" and (shape[0] % 3 or shape[1] % 2)) or not _is_bytes(image.dtype):
        raise TubeletError(
            f"the frame is {image.dtype} {shape}; format {format} needs uint8 {LAYOUTS[format]}"
        )
    height, width = frame_size(shape, format)
    if not 0 < min(height, width) <= max(height, width) <= LARGEST_SIDE:
        raise TubeletError(
            f"the frame is {width}x{height}; each side must be from 1 to {LARGEST_SIDE} pixels"
        )
    return np.array([width, height, width, height], np.float32)


def _is_bytes(dtype: Any) -> bool:
    return dtype == np.uint8 or str(dtype).endswith("uint8")  # PyTorch has its own types


def check_time(time: float, previous: float) -> None:
    if not (isinstance(time, Real) and math.isfinite(time) and float(time) >= previous):
        raise TubeletError(
            f"time {time!r}: must be seconds, no earlier than the last frame's; reset() starts anew"
        )


def check_boxes(boxes: ArrayLike) -> NDArray[np.float32]:
    try:
        checked = np.atleast_2d(np.array(boxes, np.float32))
    except (TypeError, ValueError):
        checked = np.empty((0, 0), np.float32)
    if checked.shape[1:] != (4,) or not len(checked) or not np.isfinite(checked).all():
        raise TubeletError("boxes must be one or more rows of four numbers: X0, Y0, X1, Y1")
    for x0, y0, x1, y1 in checked[(checked[:, 2:] <= checked[:, :2]).any(1)].tolist():
        raise TubeletError(
            f"box {x0:g},{y0:g},{x1:g},{y1:g}: has no area; give the top left corner, then the bottom right"
        )
    return checked


def check_inside(boxes: NDArray[np.float32], width: float, height: float) -> None:
    """Boxes to follow must cover some of the first frame."""
    for x0, y0, x1, y1 in boxes.tolist():
        name = f"box {x0:g},{y0:g},{x1:g},{y1:g}"
        if x1 <= 0 or y1 <= 0 or x0 >= width or y0 >= height:
            raise TubeletError(f"{name}: lies outside the frame, which is {width:g}x{height:g}")
        if max(x1, y1) <= 1:
            raise TubeletError(f"{name}: is under a pixel in size; give pixels, not fractions of the frame")


def check_detections(given: Detections, classes: int) -> Detections:
    boxes, scores, ids = (
        np.array(given.boxes, np.float32),
        np.array(given.scores, np.float32),
        np.array(given.class_ids),
    )
    count = scores.size
    if (
        scores.shape != (count,)
        or ids.shape != (count,)
        or (boxes.shape != (count, 4) and (count or boxes.size))
    ):
        raise TubeletError(
            f"detections need shapes (N, 4), (N,) and (N,), not {boxes.shape}, {scores.shape} and {ids.shape}"
        )
    if not np.isfinite(boxes).all() or not ((scores >= 0) & (scores <= 1)).all():
        raise TubeletError("detections need finite boxes, and scores from 0 to 1")
    if not np.isin(ids, np.arange(classes)).all():
        raise TubeletError(f"detections need class_ids from 0 to {classes - 1}, as in engine.labels")
    return Detections(boxes.reshape(count, 4), scores, ids.astype(np.int64))
