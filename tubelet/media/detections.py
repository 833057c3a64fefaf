"""A file of detections that stands in for the detector."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tubelet.boxes import in_fractions
from tubelet.errors import TubeletError
from tubelet.frame import Detections
from tubelet.media.results import read_results

PER_CENT = 1.5  # a median score above this is out of 100
NO_SCORE = -1  # as MOTChallenge files have it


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
        if in_fractions(rows.boxes):
            raise TubeletError(f"{path}: every box is within the first pixel; give pixels, not fractions")
        self.path = path
        self.length = int(rows.frames.max(initial=-1)) + 1
        # The median, so that no one score decides how the others are read.
        median = float(np.median(rows.scores)) if len(rows) else 0.0
        self.per_cent = median > PER_CENT
        scores = (
            np.ones_like(rows.scores) if median == NO_SCORE else rows.scores / (100 if self.per_cent else 1)
        )
        self._rows = replace(rows, scores=scores.clip(0, 1))
        self._frames = np.unique(rows.frames)
        gaps = np.diff(self._frames)
        self._stride = int(np.median(gaps)) if len(gaps) else 1

    def offers(self, frame: int) -> bool:
        """False on the frames that a detector which ran only now and then has passed over."""
        after = int(np.searchsorted(self._frames, frame))
        return after == len(self._frames) or not 0 < self._frames[after] - frame < self._stride

    def on_frame(self, frame: int) -> Detections:
        rows = self._rows.on_frame(frame)
        class_ids = np.array([self._class_ids[label.casefold()] for label in rows.labels.tolist()], np.int64)
        return Detections(rows.boxes, rows.scores, class_ids)
