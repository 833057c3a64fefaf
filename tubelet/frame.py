"""What goes into a stream and what comes out of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Detections:
    """One keyframe's detections, given in place of the detector's."""

    boxes: NDArray[np.float32]  # (N, 4) corners, pixels
    scores: NDArray[np.float32]  # (N,) from 0 to 1
    class_ids: NDArray[np.int64]  # (N,) indices into the engine's labels


@dataclass(frozen=True, repr=False, eq=False)
class Frame:
    """The objects of one frame."""

    index: int  # counted from 0
    time: float  # seconds from the first frame
    keyframe: bool
    image: Any  # as it was pushed; (H, W, 3) uint8 RGB from `tubelet.track`
    boxes: NDArray[np.float32]  # (N, 4) corners, pixels
    ids: NDArray[np.int64]  # (N,) from 1
    class_ids: NDArray[np.int64]  # (N,)
    labels: NDArray[np.str_]  # (N,)
    scores: NDArray[np.float32]  # (N,)
    ended_ids: NDArray[np.int64]  # tracks that no later frame will show

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"Frame(index={self.index}, time={self.time:.3f}, keyframe={self.keyframe}, "
            f"boxes={self.boxes.shape}, ids={self.ids.tolist()})"
        )
