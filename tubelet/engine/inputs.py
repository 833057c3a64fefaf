"""Checks what callers give a stream, and puts it in the form that the graphs read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tubelet.bundles.manifest import Manifest
from tubelet.bundles.program import LONGEST_GAP, PixelFormat
from tubelet.bundles.sizing import frame_size
from tubelet.detectors.base import Image, OwnDetector
from tubelet.errors import TubeletError
from tubelet.frame import Detections

Mode = Literal["clip", "live"]

DEFAULT_BUDGET = 1 / 8
LARGEST_SIDE = 8192
SMALLEST_REGION = 16
NEVER = 1e30
LAYOUTS = {
    "rgb": "(H, W, 3)",
    "bgr": "(H, W, 3)",
    "grey": "(H, W)",
    "nv12": "(H * 3 / 2, W) with H and W even",
}


FFMPEG_FORMATS = {"bgr": "bgr24", "grey": "gray", "nv12": "nv12"}


@dataclass(frozen=True)
class DetectorSetup:
    """Where an engine's detections differ from its bundle's."""

    detector: OwnDetector | None = None
    labels: tuple[str, ...] | None = None
    lone_slots: tuple[int, ...] = ()  # for labels other than the bundle's: see `slots`
    size: int | None = None  # the longer side of the input of the bundle's detector


@dataclass(frozen=True)
class StreamOptions:
    min_score: float
    every: float  # 0 is "auto"
    budget: float
    wanted: tuple[bool, ...]  # for each class
    detector: bool
    anchors: Detections | None = None  # the boxes to follow
    roi: tuple[int, ...] | None = None  # corners of the part of each frame that is tracked
    setup: DetectorSetup = DetectorSetup()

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
    roi: ArrayLike | None = None,
    setup: DetectorSetup | None = None,
) -> StreamOptions:
    setup = setup or DetectorSetup()
    known = setup.labels or manifest.labels
    if mode not in get_args(Mode):
        raise TubeletError(f"mode {mode!r}: unknown; choose clip or live")
    if f"{mode}.rgb" not in manifest.programs:
        raise TubeletError(
            f"the {manifest.preset} preset looks ahead, so it cannot run live; track in clip mode"
        )
    if detector and not setup.detector and "detect.rgb" not in manifest.programs:
        raise TubeletError("the bundle has no detector of its own; give it detections")
    if detector and not setup.detector and setup.lone_slots:
        raise TubeletError("labels: they are not the default detector's; give a detector or detections too")
    longest = min(LONGEST_GAP, manifest.axes["frames"].most - 1)
    if every != "auto" and not (isinstance(every, Integral) and 1 <= int(every) <= longest):
        raise TubeletError(f"every {every!r}: choose auto or a whole number from 1 to {longest}")
    if not (isinstance(budget, Real) and 0.02 <= float(budget) <= 1):
        raise TubeletError(f"budget {budget!r}: choose a share of the frames from 0.02 to 1")
    min_score = (setup.detector or manifest.detector).min_score if min_score is None else min_score
    if not (isinstance(min_score, Real) and 0 <= float(min_score) <= 1):
        raise TubeletError(f"min_score {min_score!r}: choose a number from 0 to 1")
    labels = [label.casefold() for label in known]
    names = [classes] if isinstance(classes, str) else labels if classes is None else classes
    names = [str(name).strip().casefold() for name in names]
    for name in names or [""]:
        if name not in labels:
            raise TubeletError(f"class {name!r}: unknown; choose from {', '.join(known)}")
    wanted = tuple(label in names for label in labels)
    every = 0 if every == "auto" else int(every)
    region = None if roi is None else tuple(round(side) for side in check_boxes(roi)[0].tolist())
    return StreamOptions(min_score, every, budget, wanted, detector, None, region, setup)


def check_image(image: Any, format: PixelFormat) -> tuple[int, int]:
    """Returns its height and width."""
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
    return height, width


def crop(
    image: Any, format: PixelFormat, roi: tuple[int, ...] | None
) -> tuple[Any, PixelFormat, NDArray[np.float32], NDArray[np.float32]]:
    """The region, its format, and its origin and size, each twice over so as to suit a box."""
    height, width = frame_size(image.shape, format)
    x0, y0, x1, y1 = np.clip(roi, 0, (width, height) * 2).tolist() if roi else (0, 0, width, height)
    if roi:
        if min(x1 - x0, y1 - y0) < SMALLEST_REGION:
            raise TubeletError(
                f"roi {','.join(map(str, roi))}: must cover {SMALLEST_REGION} pixels each way "
                f"of the frame, which is {width}x{height}"
            )
        if format == "nv12":
            image, format = as_rgb(image, format), "rgb"
        image = image[y0:y1, x0:x1]
    return image, format, np.array((x0, y0) * 2, np.float32), np.array((x1 - x0, y1 - y0) * 2, np.float32)


def host_array(image: Any, use: str) -> NDArray[np.uint8]:
    if not isinstance(image, np.ndarray):
        raise TubeletError(f"the frame is {type(image).__name__}, but {use} needs a NumPy array; convert it")
    return image


def as_rgb(image: Any, format: PixelFormat) -> Image:
    image = host_array(image, "a detector, size or region of your own")
    if format == "rgb":
        return image
    import av

    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), FFMPEG_FORMATS[format])
    return np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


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
    boxes, scores = (np.asarray(values).astype(np.float32) for values in (given.boxes, given.scores))
    ids = np.asarray(given.class_ids)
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
