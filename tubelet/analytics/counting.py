"""Counts the tracks that cross lines and visit zones."""

import collections
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tubelet.analytics.points import POINTS
from tubelet.analytics.shapes import BORDER, Line, Point, Shape, Zone
from tubelet.boxes import iou
from tubelet.errors import TubeletError
from tubelet.frame import Frame

Shapes = Mapping[str, ArrayLike] | Iterable[ArrayLike]

SHORT_GAP = 120.0  # seconds; after a camera has been away for longer, whoever is in view is someone new
RETURN_SECONDS = 10.0  # after a short gap, in which a new track may take the place of one from before it
SAME_PLACE = 0.5  # IoU
SURE = 2.0  # margins from a shape's edge, beyond which the distance no longer matters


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


class _Moment(NamedTuple):
    frame: int
    time: float
    wall_time: float | None


@dataclass(slots=True)
class _Passage:
    """One track and one shape. A track changes sides only a margin past the edge, so jitter is no move."""

    side: bool  # True is the positive one: inside, for a zone
    depth: float  # where it was last measured
    changed: _Moment  # when the sign of its depth last changed
    met: bool = True  # whether that was across the shape itself, and not past a line's end
    farthest: float = 0.0  # its greatest depth on `side`
    entered: float = 0.0  # seconds
    visitor: int | None = None  # the id that entered, which a gap may have changed since
    measured_at: Point = (0.0, 0.0)
    room: float = 0.0  # pixels from there within which nothing can change


@dataclass(slots=True)
class _Track:
    seen: _Moment
    label: str
    box: list[float]
    point: Point
    passages: list[_Passage]


class Counter:
    """Give it every frame of one video in order, then call `finish`."""

    def __init__(self, *, lines: Shapes = (), zones: Shapes = (), point: str = "bottom") -> None:
        """
        Args:
            lines, zones: each X0, Y0, X1, Y1; each a polygon's corners. A mapping gives them names.
            point: the point of a box that is counted, such as "bottom", "center" or "top-left".
        """
        if point not in POINTS:
            raise TubeletError(f"point {point!r}: unknown; choose from {', '.join(POINTS)}")
        self.point = point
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
        self._before_gap: set[int] = set()  # tracks not seen since a short gap
        self._return_until = -math.inf
        self._inherited: list[dict[str, Any]] = []  # visits of the last run whose objects may yet be found
        self._resumed: collections.Counter[str] = collections.Counter()  # by zone

    def update(self, frame: Frame) -> list[Event]:
        """The events that this frame settles. They may have happened a few frames earlier."""
        if not self.shapes:
            return []
        # Times and boxes are rounded as in the result files, so that a replay gives the same events.
        now, gap = _Moment(frame.index, round(frame.time, 6), frame.wall_time), round(frame.gap, 3)
        if 0 < gap <= SHORT_GAP:
            self._before_gap = {id for id, t in self._tracks.items() if now.time - t.seen.time <= SHORT_GAP}
            self._return_until = now.time + RETURN_SECONDS
        elif now.time > self._return_until:
            self._before_gap, self._inherited = set(), []
        events = [event for id in self._ended if id not in self._before_gap for event in self._end(id)]
        # Those that end now are still inside their zones on this frame.
        self._ended = [id for id in self._ended if id in self._before_gap] + frame.ended_ids.tolist()
        if not len(frame):
            return events
        ids, (across, down) = frame.ids.tolist(), POINTS[self.point]
        right, bottom = frame.size[0] - BORDER, frame.size[1] - BORDER
        self._before_gap.difference_update(ids)
        boxes = frame.boxes.astype(float).round(2).tolist()
        for id, label, box in zip(ids, frame.labels.tolist(), boxes, strict=True):
            x0, y0, x1, y1 = box
            x, y = x0 + across * (x1 - x0), y0 + down * (y1 - y0)
            if not (BORDER <= x <= right and BORDER <= y <= bottom):
                x, y = min(max(x, BORDER), right), min(max(y, BORDER), bottom)
            point = x, y
            track = self._tracks.get(id) or self._start(id, _Track(now, label, box, point, []), frame.size)
            before, track.point, track.seen, track.label, track.box = track.point, point, now, label, box
            for number, passage in enumerate(track.passages):
                if math.dist(point, passage.measured_at) >= passage.room:
                    events += self._move(id, self.shapes[number], passage, before, frame.size)
        return events

    def visits(self) -> list[dict[str, Any]]:
        """A camera's tracks that are in a zone now, as JSON's types, for `resume`."""
        visits = [*self._inherited]
        for track in self._tracks.values():
            zones = {
                shape.name: track.seen.time - passage.entered
                for shape, passage in zip(self.shapes, track.passages, strict=True)
                if isinstance(shape, Zone) and passage.side
            }
            if zones and track.seen.wall_time is not None:
                visits.append({"box": track.box, "wall_time": track.seen.wall_time, "seconds": zones})
        return visits

    def resume(self, visits: list[dict[str, Any]], first: Frame) -> None:
        """Go on with the `visits` of a run that was killed, if their objects are still there.

        first: the new run's first frame, before `update` is given it.
        """
        self._inherited = [v for v in visits if 0 <= first.wall_time - v["wall_time"] <= SHORT_GAP]
        self._return_until = first.time + RETURN_SECONDS

    def finish(self) -> list[Event]:
        """End the tracks that are still going."""
        return [event for id in list(self._tracks) for event in self._end(id)]

    def total(self, name: str, event: str) -> int:
        """Over all classes."""
        return self.counts[name][event].total()

    def inside(self, zone: str) -> int:
        return self._resumed[zone] + self.total(zone, "enter") - self.total(zone, "exit")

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

    def _start(self, id: int, track: _Track, extent: Point) -> _Track:
        """After a short gap, a track that starts where another was goes on with that one's passages."""
        ids = sorted(self._before_gap)
        if (place := _same_place(track.box, [self._tracks[each].box for each in ids])) is not None:
            self._before_gap.remove(ids[place])
            track = self._tracks.pop(ids[place])
        else:
            entered = self._inherit(track)
            for shape in self.shapes:
                depth, _ = shape.depth(track.point, _shorter_side(track.box), extent)
                passage = _Passage(depth > 0 and isinstance(shape, Line), depth, track.seen)
                if isinstance(shape, Zone) and shape.name in entered:
                    passage.side, passage.entered = True, entered[shape.name]
                    self._resumed[shape.name] += 1
                track.passages.append(passage)
        self._tracks[id] = track
        return track

    def _inherit(self, track: _Track) -> dict[str, float]:
        """When it entered which zones, if it stands where a visit of the last run did."""
        if (place := _same_place(track.box, [visit["box"] for visit in self._inherited])) is None:
            return {}
        visit = self._inherited.pop(place)
        then = track.seen.time - (track.seen.wall_time - visit["wall_time"])
        return {name: then - seconds for name, seconds in visit["seconds"].items()}

    def _move(self, id: int, shape: Shape, passage: _Passage, before: Point, extent: Point) -> list[Event]:
        track = self._tracks[id]
        events: list[Event] = []
        side = _shorter_side(track.box)
        last, room = shape.depth(track.point, side, extent)
        clear = abs(last) >= SURE and room > math.dist(before, track.point)
        for depth in (last,) if clear else (*shape.depths_between(before, track.point, side, extent), last):
            if (depth > 0) != (passage.depth > 0):
                passage.changed, passage.met = track.seen, shape.is_met(before, track.point)
            passage.depth = depth
            if (depth > 0) != passage.side and abs(depth) >= 1:
                events += self._cross(id, shape, passage)
            if (depth > 0) == passage.side:
                passage.farthest = max(passage.farthest, abs(depth))
        settled = (last > 0) == passage.side and passage.farthest >= SURE
        passage.measured_at, passage.room = track.point, room * settled
        return events

    def _end(self, id: int) -> Iterator[Event]:
        if id not in self._tracks:
            return
        track = self._tracks[id]
        for shape, passage in zip(self.shapes, track.passages, strict=True):
            # Near the frame's edge a track may end short of the margin. It counts if it came from afar.
            if (passage.depth > 0) != passage.side and passage.farthest + abs(passage.depth) >= SURE:
                yield from self._cross(id, shape, passage)
            if isinstance(shape, Zone) and passage.side:
                passage.changed = track.seen
                yield from self._cross(id, shape, passage)
        del self._tracks[id]

    def _cross(self, id: int, shape: Shape, passage: _Passage) -> Iterator[Event]:
        passage.side, passage.farthest = not passage.side, 0.0
        if not passage.met:
            return
        at, label, move, seconds = passage.changed, self._tracks[id].label, shape.moves[passage.side], None
        self.counts[shape.name][move][label] += 1
        if move == "enter":
            passage.entered, passage.visitor = at.time, id
        elif move == "exit":
            seconds, id = at.time - passage.entered, id if passage.visitor is None else passage.visitor
            self.seconds[shape.name][label] = self.seconds[shape.name].get(label, 0.0) + seconds
        yield Event(*at, shape.name, move, id, label, seconds)


def _shorter_side(box: list[float]) -> float:
    return max(min(box[2] - box[0], box[3] - box[1]), 1)


def _same_place(box: list[float], others: list[list[float]]) -> int | None:
    if not others:
        return None
    overlaps = iou(np.array([box]), np.array(others))[0]
    return int(overlaps.argmax()) if overlaps.max() >= SAME_PLACE else None


def describe(labels: collections.Counter[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in labels.most_common()) or "none"


def _named(shapes: Shapes, kind: str) -> Iterable[tuple[str, ArrayLike]]:
    if isinstance(shapes, Mapping):
        return shapes.items()
    return [(f"{kind} {number}", points) for number, points in enumerate(shapes, 1)]
