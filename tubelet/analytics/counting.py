"""Counts the tracks that cross lines and visit zones. A track is where the middle of its box's bottom is."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tubelet.analytics.shapes import BORDER, Floats, Line, Shape, Zone
from tubelet.errors import TubeletError
from tubelet.frame import Frame

Shapes = Mapping[str, ArrayLike] | Iterable[ArrayLike]


@dataclass(frozen=True)
class Event:
    frame: int
    time: float
    wall_time: float | None
    name: str  # of the line or zone
    event: str  # left, right, up or down across a line; enter or exit for a zone
    id: int
    label: str
    seconds: float | None = None  # on an exit, the time spent inside


class _Sighting(NamedTuple):
    frame: int
    time: float
    wall_time: float | None
    label: str
    feet: Floats


@dataclass
class _Passage:
    """One track and one shape. A track changes sides only a margin past the edge, so jitter is no move."""

    side: bool  # True is the positive one: inside, for a zone
    depth: float  # at the last sighting
    changed: _Sighting  # where the sign of its depth last changed
    met: bool = True  # whether that was across the shape itself, and not past a line's end
    farthest: float = 0.0  # its greatest depth on `side`
    entered: float = 0.0  # seconds


@dataclass
class _Track:
    last: _Sighting
    passages: list[_Passage] = field(default_factory=list)


class Counter:
    """Give it every frame of one video in order, then call `finish`."""

    def __init__(self, *, lines: Shapes = (), zones: Shapes = ()) -> None:
        """lines: each X0, Y0, X1, Y1; zones: each a polygon's corners. A mapping gives them names."""
        self.shapes: list[Shape] = [
            *(Line(*each) for each in _named(lines, "line")),
            *(Zone(*each) for each in _named(zones, "zone")),
        ]
        if len({shape.name for shape in self.shapes}) < len(self.shapes):
            raise TubeletError("a line and a zone have the same name; give each its own")
        # By name, event and label; and by zone and label, over the visits that have ended.
        self.counts: dict[str, dict[str, collections.Counter[str]]] = {
            shape.name: {move: collections.Counter() for move in shape.moves} for shape in self.shapes
        }
        self.seconds: dict[str, dict[str, float]] = {s.name: {} for s in self.shapes if isinstance(s, Zone)}
        self._tracks: dict[int, _Track] = {}
        self._ended: list[int] = []

    def update(self, frame: Frame) -> list[Event]:
        """The events that this frame settles. They may have happened a few frames earlier."""
        events = [event for id in self._ended for event in self._end(id)]
        self._ended = frame.ended_ids.tolist()  # they are still inside their zones on this frame
        if len(frame) and self.shapes:
            extent, boxes = np.array(frame.size, float), frame.boxes.astype(float)
            feet = np.stack([boxes[:, ::2].mean(1), boxes[:, 3]], 1).clip(BORDER, extent - BORDER)
            sizes = (boxes[:, 2:] - boxes[:, :2]).clip(1)
            depths = np.stack([shape.depths(feet, sizes, extent) for shape in self.shapes], 1).tolist()
            for id, label, point, row in zip(
                frame.ids.tolist(), frame.labels.tolist(), feet, depths, strict=True
            ):
                events += self._move(
                    id, _Sighting(frame.index, frame.time, frame.wall_time, label, point), row
                )
        return events

    def finish(self) -> list[Event]:
        """End the tracks that are still going."""
        return [event for id in list(self._tracks) for event in self._end(id)]

    def total(self, name: str, event: str) -> int:
        """Over all classes."""
        return self.counts[name][event].total()

    def inside(self, zone: str) -> int:
        return self.total(zone, "enter") - self.total(zone, "exit")

    def caption(self, shape: Shape) -> str:
        """The counts as they stand, in a few words."""
        name = shape.name
        if isinstance(shape, Zone):
            return f"{name}: {self.inside(name)} inside, {self.total(name, 'enter')} in all"
        return f"{name}: " + ", ".join(f"{self.total(name, move)} {move}" for move in shape.moves)

    def summary(self) -> list[str]:
        """A line of text for each line and zone."""
        lines = []
        for name, counts in self.counts.items():
            if name in self.seconds:
                seconds = self.seconds[name]
                parts = [
                    f"{count} {label}, {seconds[label]:.1f} s in all, {seconds[label] / count:.1f} s each"
                    for label, count in counts["exit"].most_common()
                ]
                lines.append(f"Visits to {name}: {'; '.join(parts) or 'none'}")
            else:
                parts = [f"{move} {describe(labels)}" for move, labels in counts.items()]
                lines.append(f"Across {name}: {'; '.join(parts)}")
        return lines

    def _move(self, id: int, now: _Sighting, depths: list[float]) -> Iterator[Event]:
        if id not in self._tracks:
            pairs = zip(self.shapes, depths, strict=True)
            self._tracks[id] = _Track(
                now, [_Passage(d > 0 and isinstance(s, Line), d, now) for s, d in pairs]
            )
        track = self._tracks[id]
        before, track.last = track.last, now
        for shape, passage, depth in zip(self.shapes, track.passages, depths, strict=True):
            if (depth > 0) != (passage.depth > 0):
                passage.changed = now
                passage.met = not isinstance(shape, Line) or shape.is_met(before.feet, now.feet)
            passage.depth = depth
            if (depth > 0) != passage.side and abs(depth) >= 1:
                yield from self._cross(id, shape, passage)
            if (depth > 0) == passage.side:
                passage.farthest = max(passage.farthest, abs(depth))

    def _end(self, id: int) -> Iterator[Event]:
        if id not in self._tracks:
            return
        track = self._tracks[id]
        for shape, passage in zip(self.shapes, track.passages, strict=True):
            # Near the frame's edge a track may end short of the margin. It counts if it came from afar.
            if (passage.depth > 0) != passage.side and passage.farthest + abs(passage.depth) >= 2:
                yield from self._cross(id, shape, passage)
            if isinstance(shape, Zone) and passage.side:
                passage.changed = track.last
                yield from self._cross(id, shape, passage)
        del self._tracks[id]

    def _cross(self, id: int, shape: Shape, passage: _Passage) -> Iterator[Event]:
        passage.side, passage.farthest = not passage.side, 0.0
        if not passage.met:
            return
        at, label, move, seconds = (
            passage.changed,
            self._tracks[id].last.label,
            shape.moves[passage.side],
            None,
        )
        self.counts[shape.name][move][label] += 1
        if move == "enter":
            passage.entered = at.time
        elif move == "exit":
            seconds = at.time - passage.entered
            self.seconds[shape.name][label] = self.seconds[shape.name].get(label, 0.0) + seconds
        yield Event(at.frame, at.time, at.wall_time, shape.name, move, id, label, seconds)


def describe(labels: collections.Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in labels.most_common()) or "none"


def _named(shapes: Shapes, kind: str) -> Iterable[tuple[str, ArrayLike]]:
    if isinstance(shapes, Mapping):
        return shapes.items()
    return [(f"{kind} {number}", points) for number, points in enumerate(shapes, 1)]
