"""A file of detections that stands in for the detector."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError
from tubelet.frame import Detections
from tubelet.media.results import read_results


class DetectionFile:
    def __init__(self, path: Path, labels: Sequence[str]) -> None:
        """`labels` are the engine's class names."""
        rows = read_results(path)
        self._class_ids = {label.casefold(): index for index, label in enumerate(labels)}
        for label in np.unique(rows.labels).tolist():
            if label.casefold() not in self._class_ids:
                raise TubeletError(
                    f"{path}: unknown class {label!r}; the classes are {', '.join(labels)}; "
                    "--labels FILE gives others"
                )
        self.path = path
        self.length = int(rows.frames.max(initial=-1)) + 1
        self.ranked = bool(((rows.scores < 0) | (rows.scores > 1)).any())
        self._rows = replace(rows, scores=_by_rank(rows.scores)) if self.ranked else rows

    @property
    def min_score(self) -> float | None:
        """The score to start a track from, or None if the engine's own suits this file.

        That one is made for scores that crowd near 1, as DETR's do. Most other detectors rarely reach it.
        """
        return 0.5 if len(self._rows) and np.quantile(self._rows.scores, 0.95) < 0.98 else None

    def on_frame(self, frame: int) -> Detections:
        rows = self._rows.on_frame(frame)
        class_ids = np.array([self._class_ids[label.casefold()] for label in rows.labels.tolist()], np.int64)
        return Detections(rows.boxes, rows.scores, class_ids)


def _by_rank(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scores on an unknown scale, put between 0 and 1 in the same order, with the median at 0.9."""
    rank = np.searchsorted(np.sort(scores), scores, side="right") / len(scores)
    return (rank**0.15).astype(np.float32)
