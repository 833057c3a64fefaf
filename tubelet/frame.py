"""What goes into a stream and what comes out of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError


class DecodedImage(ABC):
    """A picture still in its decoder's planes. Networks scale from those, so most never become RGB."""

    shape: tuple[int, int, int]  # of `rgb()`
    nbytes: int  # that it holds
    dtype = np.dtype(np.uint8)
    part_of: tuple[int, int] | None = None  # of a region: its frame's height and width
    unreferenced: bool = False  # no other frame needs it, so it may be decoded only once it is read
    after_unreferenced: int = 0  # how many such frames came just before it

    @abstractmethod
    def rgb(self) -> NDArray[np.uint8]:
        """(H, W, 3), converted at the first call."""

    @abstractmethod
    def scaled(self, height: int, width: int, antialias: bool) -> Sequence[NDArray[np.uint8]]:
        """The red, green and blue planes, each (height, width)."""

    def region(self, x0: int, y0: int, x1: int, y1: int) -> Any:
        """That part of it, as an array or another `DecodedImage`."""
        return self.rgb()[y0:y1, x0:x1]


def as_array(image: Any) -> Any:
    return image.rgb() if isinstance(image, DecodedImage) else image


class _ImageField:
    """A dataclass field that converts a `DecodedImage` when it is read."""

    def __get__(self, frame: Any, owner: type) -> Any:
        return as_array(frame._image)

    def __set__(self, frame: Any, image: Any) -> None:
        vars(frame)["_image"] = image


@dataclass(frozen=True)
class Detections:
    """One keyframe's detections, given in place of the detector's."""

    boxes: NDArray[np.float32]  # (N, 4) corners, pixels
    scores: NDArray[np.float32]  # (N,) from 0 to 1
    class_ids: NDArray[np.int64]  # (N,) indices into the engine's labels

    @staticmethod
    def from_supervision(found: Any, labels: Sequence[str] | None = None) -> "Detections":
        """found: `supervision.Detections`. With the engine's `labels`, its class names count, not ids."""
        count = len(found.xyxy)
        class_ids = np.zeros(count, np.int64) if found.class_id is None else found.class_id
        if labels is not None and "class_name" in found.data:
            known = {label.casefold(): number for number, label in enumerate(labels)}
            names = [str(name).casefold() for name in found.data["class_name"]]
            for name in set(names) - known.keys():
                raise TubeletError(f"class {name!r}: unknown; give the detector's class names as labels=")
            class_ids = np.array([known[name] for name in names], np.int64)
        scores = np.ones(count, np.float32) if found.confidence is None else found.confidence
        return Detections(found.xyxy, scores, class_ids)


@dataclass(frozen=True, repr=False, eq=False)
class Frame:
    """The objects of one frame."""

    index: int  # counted from 0
    time: float  # seconds from the first frame
    keyframe: bool
    image: Any  # as it was pushed; (H, W, 3) uint8 RGB from `tubelet.track`, converted when it is first read
    boxes: NDArray[np.float32]  # (N, 4) corners, pixels
    ids: NDArray[np.int64]  # (N,) from 1
    class_ids: NDArray[np.int64]  # (N,)
    labels: NDArray[np.str_]  # (N,)
    scores: NDArray[np.float32]  # (N,)
    ended_ids: NDArray[np.int64]  # tracks that no later frame will show
    detected: NDArray[np.bool_]  # (N,) found by the detector on this frame, rather than propagated
    size: tuple[int, int]  # the width and height of the picture
    wall_time: float | None = None  # of a camera's frame: seconds since the epoch
    dropped: int = 0  # a camera's frames that were left out just before this one
    gap: float = 0.0  # seconds for which a camera sent nothing just before this one
    # (N,) where `detected`, the row's place among the detections that you gave for this frame; else -1
    detection_indices: NDArray[np.int64] | None = None

    def to_supervision(self) -> Any:
        """The objects as `supervision.Detections`, with their ids as `tracker_id`."""
        import supervision

        return supervision.Detections(
            self.boxes,
            confidence=self.scores,
            class_id=self.class_ids,
            tracker_id=self.ids,
            data={"class_name": self.labels, "detected": self.detected},
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"Frame(index={self.index}, time={self.time:.3f}, keyframe={self.keyframe}, "
            f"boxes={self.boxes.shape}, ids={self.ids.tolist()})"
        )


Frame.image = _ImageField()
