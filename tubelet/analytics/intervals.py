"""Counts, occupancy and dwell times by interval."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.analytics.counting import SHORT_GAP, Event
from tubelet.analytics.shapes import Shape, Zone
from tubelet.frame import Frame

DAY = 86_400
ROUND_LENGTHS = 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200
USUAL_INTERVALS = 24
INSTANT = 1e-5  # seconds; above the rounding of times

Times = NDArray[np.float64]  # seconds


@dataclass(frozen=True)
class Count:
    """One interval, one direction of a line or one zone, and one class."""

    start: float
    end: float
    start_wall_time: float | None
    end_wall_time: float | None
    seconds_seen: float  # less a camera's gaps
    name: str
    direction: str  # `enter` for a zone
    label: str
    count: int
    mean_occupancy: float | None = None
    max_occupancy: int | None = None
    mean_dwell: float | None = None  # seconds, over the visits counted here that are not cut off
    cut_off: int | None = None  # how many of those counted were inside on the first or the last frame


class CountTable:
    """Give it every frame and event. It holds 16 bytes an event, since a visit may span any interval."""

    def __init__(self, zone: tzinfo | None = None) -> None:
        """zone: of the clock that intervals are aligned to."""
        self._zone = zone
        self.start = self.end = self._last = math.nan
        self.clock: float | None = None  # the wall time at time 0
        self._step = 0.0
        self._gaps = array("d")
        # Pairs of times, by name, direction and label. Those of a crossing are equal.
        self._spans: defaultdict[tuple[str, str, str], array[float]] = defaultdict(lambda: array("d"))

    def update(self, item: Frame | Event) -> None:
        if isinstance(item, Frame):
            self._advance(item)
        elif item.seconds is not None:
            self._spans[item.name, "enter", item.label].extend(
                (round(item.time - item.seconds, 6), item.time)
            )
        elif item.event != "enter":  # its exit has all of a visit
            self._spans[item.name, item.event, item.label].extend((item.time, item.time))

    def add_visit(self, name: str, label: str, start: float, end: float) -> None:
        """To a place that no counter has, such as the whole frame."""
        self._spans[name, "enter", label].extend((round(start, 6), round(end, 6)))

    def edges(self, interval: float | None = None) -> Times:
        """Of the intervals: multiples from midnight or from time 0, cut to the video at both ends."""
        if interval is None:
            least = (self.end - self.start - INSTANT) / USUAL_INTERVALS
            interval = next((each for each in ROUND_LENGTHS if each >= least), DAY * math.ceil(least / DAY))
        origin = 0.0
        if self.clock is not None:
            date = datetime.fromtimestamp(self.clock + self.start, self._zone)
            origin = round(
                date.replace(hour=0, minute=0, second=0, microsecond=0).timestamp() - self.clock, 2
            )
        first, last = (math.floor((time + INSTANT - origin) / interval) for time in (self.start, self._last))
        return np.array([self.start, *(origin + interval * np.arange(first + 1, last + 1)), self.end])

    def labels(self, name: str) -> list[str]:
        return sorted({label for each, _, label in self._spans if each == name})

    def series(self, name: str, direction: str, labels: Sequence[str], edges: Times) -> dict[str, Any]:
        """A list for each of `Count`'s numbers, over these classes together."""
        spans = [np.array(self._spans.get((name, direction, label), ())) for label in labels]
        starts, ends = np.concatenate([[], *spans]).reshape(-1, 2).T
        # A visit that a killed run handed on began before the first interval, and was counted by that run.
        places = np.searchsorted(edges[:-1], starts + INSTANT, "right")

        def total(weights: Any = None) -> Any:
            return np.bincount(places, weights, len(edges))[1:]

        if direction != "enter":
            return {"count": total().tolist()}
        unfinished = ends >= self._last
        whole = ~unfinished & (starts > self.start)
        dwells = zip(total(whole * (ends - starts)).tolist(), total(whole).tolist(), strict=True)
        seconds, most = _occupancy(starts, np.where(unfinished, self.end, ends), edges)
        watched = self._seen(edges, SHORT_GAP)  # visits go on through shorter gaps
        return {
            "count": total().tolist(),
            "mean_occupancy": (seconds / np.maximum(watched, INSTANT)).round(2).tolist(),
            "max_occupancy": most.tolist(),
            "mean_dwell": [round(spent / visits, 2) if visits else None for spent, visits in dwells],
            "cut_off": total(~whole).astype(int).tolist(),
        }

    def rows(self, shapes: Sequence[Shape], interval: float | None = None) -> Iterator[Count]:
        """Every interval has the same rows, with zeros. A shape that nothing met has an empty label."""
        if math.isnan(self.start):
            return
        edges = self.edges(interval)
        columns = {
            (shape.name, direction, label): self.series(shape.name, direction, [label], edges)
            for shape in shapes
            for direction in directions(shape)
            for label in self.labels(shape.name) or [""]
        }
        times = edges.round(3).tolist()
        clocks = [None if self.clock is None else round(self.clock + time, 3) + INSTANT for time in times]
        for place, seen in enumerate(self._seen(edges).round(3).tolist()):
            when = times[place], times[place + 1], clocks[place], clocks[place + 1], seen
            for key, series in columns.items():
                yield Count(*when, *key, **{name: values[place] for name, values in series.items()})

    def _advance(self, frame: Frame) -> None:
        time = round(frame.time, 6)  # as in the files, so that a replay agrees
        if math.isnan(self.start):
            self.start = time
            self.clock = None if frame.wall_time is None else round(frame.wall_time - time, 2)
        elif frame.gap:
            self._gaps.extend((max(self._last, time - round(frame.gap, 3)), time))
        else:
            self._step = time - self._last
        self._last, self.end = time, time + max(self._step, 2 * INSTANT)

    def _seen(self, edges: Times, longer_than: float = 0.0) -> Times:
        """The intervals' lengths, less a camera's gaps."""
        gaps = np.array(self._gaps).reshape(-1, 2)
        starts, ends = gaps[gaps[:, 1] - gaps[:, 0] > longer_than].T
        return np.maximum(np.diff(edges) - _occupancy(starts, ends, edges)[0], 0)


def directions(shape: Shape) -> Sequence[str]:
    return ("enter",) if isinstance(shape, Zone) else shape.moves


def _occupancy(starts: Times, ends: Times, edges: Times) -> tuple[Times, NDArray[np.int64]]:
    """For each interval, the seconds of these spans that lie in it, and how many overlap at most."""
    # Ends come first, so that one span may follow another. One of no length still counts.
    times = np.concatenate([np.maximum(ends, starts + 2 * INSTANT), edges, starts])
    changes = np.repeat([-1, 0, 1], [len(ends), len(edges), len(starts)])
    order = np.argsort(times.round(5), kind="stable")
    times, levels, cuts = times[order], changes[order].cumsum(), np.flatnonzero(changes[order] == 0)
    areas = levels * np.diff(times, append=times[-1])
    return np.add.reduceat(areas, cuts)[:-1], np.maximum.reduceat(levels, cuts)[:-1]
