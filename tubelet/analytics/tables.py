"""Results as tables: one row a track, or one row an object."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tubelet.frame import Frame

COLUMNS = ("frame", "time", "keyframe", "id", "label", "score", "x0", "y0", "x1", "y1", "detected")


@dataclass
class Track:
    id: int
    label: str  # the last, which all its detections have voted on
    score: float  # the mean over its frames
    frames: int  # on which it is shown
    first_frame: int
    last_frame: int
    first_time: float
    last_time: float
    first_wall_time: float | None
    last_wall_time: float | None


class TrackTable:
    """Holds only the tracks that are still going. Give it every frame in order, then call `finish`."""

    def __init__(self) -> None:
        self._going: dict[int, Track] = {}

    def update(self, frame: Frame) -> list[Track]:
        """The tracks that end with this frame."""
        index, time, wall_time = frame.index, frame.time, frame.wall_time
        scores = frame.scores.astype(float).round(4).tolist()  # as in the files, so that a replay agrees
        for id, label, score in zip(frame.ids.tolist(), frame.labels.tolist(), scores, strict=True):
            if id not in self._going:
                self._going[id] = Track(id, label, 0.0, 0, index, index, time, time, wall_time, wall_time)
            track = self._going[id]
            track.label, track.frames = label, track.frames + 1
            track.score += (score - track.score) / track.frames
            track.last_frame, track.last_time, track.last_wall_time = index, time, wall_time
        return [self._going.pop(id) for id in frame.ended_ids.tolist() if id in self._going]

    def finish(self) -> list[Track]:
        return [self._going.pop(id) for id in sorted(self._going)]


def track_table(frames: Iterable[Frame]) -> list[Track]:
    """In order of id. `pandas.DataFrame` takes the list as it is."""
    table = TrackTable()
    ended = [track for frame in frames for track in table.update(frame)]
    return sorted(ended + table.finish(), key=lambda track: track.id)


def to_pandas(frames: Iterable[Frame]) -> Any:
    """A `pandas.DataFrame` with one row an object. It keeps no image, so `frames` may be a whole run."""
    import pandas

    names = [*COLUMNS, "wall_time"]
    parts = []
    for f in frames:
        same = (np.full(len(f), value) for value in (f.index, f.time, f.keyframe))
        parts.append(
            (*same, f.ids, f.labels, f.scores, *f.boxes.T, f.detected, np.full(len(f), f.wall_time, float))
        )
    table = pandas.DataFrame(
        dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=False)), columns=names
    )
    wall_time = table.pop("wall_time")
    return (
        table.assign(wall_time=pandas.to_datetime(wall_time, unit="s", utc=True))
        if wall_time.notna().any()
        else table
    )
