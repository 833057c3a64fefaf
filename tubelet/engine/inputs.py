"""Checks the frames, times and boxes that callers give a stream."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tubelet.boxes import in_fractions
from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import frame_size
from tubelet.errors import TubeletError
from tubelet.frame import DecodedImage, Detections, as_array

LARGEST_SIDE = 8192
SMALLEST_REGION = 16
ROUNDING = 0.01  # by which a score may lie outside 0 to 1
LAYOUTS = {
    "rgb": "(H, W, 3)",
    "bgr": "(H, W, 3)",
    "grey": "(H, W)",
    "nv12": "(H * 3 / 2, W) with H and W even",
}


FFMPEG_FORMATS = {"bgr": "bgr24", "grey": "gray", "nv12": "nv12"}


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
        image = image.region(x0, y0, x1, y1) if isinstance(image, DecodedImage) else image[y0:y1, x0:x1]
    return image, format, np.array((x0, y0) * 2, np.float32), np.array((x1 - x0, y1 - y0) * 2, np.float32)


def host_array(image: Any, use: str) -> NDArray[np.uint8]:
    if not isinstance(image := as_array(image), np.ndarray):
        raise TubeletError(f"the frame is {type(image).__name__}, but {use} needs a NumPy array; convert it")
    return image


def as_rgb(image: Any, format: PixelFormat) -> NDArray[np.uint8]:
    image = host_array(image, "a callable detector, or a region of an NV12 frame,")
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


def check_detections(given: Any, labels: Sequence[str]) -> Detections:
    """given: `Detections` or `supervision.Detections`, from a caller or a callable."""
    if hasattr(given, "xyxy") and hasattr(given, "confidence"):
        given = Detections.from_supervision(given, labels)
    if not all(hasattr(given, name) for name in ("boxes", "scores", "class_ids")):
        kind = f"{type(given).__module__}.{type(given).__name__}".removeprefix("builtins.")
        raise TubeletError(
            f"detections: got {kind}; give tubelet.Detections(boxes, scores, class_ids) "
            "or supervision.Detections"
        )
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
    if not np.isfinite(boxes).all() or not ((scores >= -ROUNDING) & (scores <= 1 + ROUNDING)).all():
        raise TubeletError("detections need finite boxes, and scores from 0 to 1; divide per cent by 100")
    if ids.dtype.kind not in "iuf" or not ((ids >= 0) & (ids < len(labels)) & (ids % 1 == 0)).all():
        raise TubeletError(f"detections need class_ids from 0 to {len(labels) - 1}, as in engine.labels")
    if in_fractions(boxes.reshape(count, 4)):
        raise TubeletError("detections: every box is within the first pixel; give pixels, not fractions")
    return Detections(boxes.reshape(count, 4), scores.clip(0, 1), ids.astype(np.int64))
