"""Turns one stream's frames into the lines of its answer, with what they add to the counts."""

import json
from dataclasses import asdict
from typing import Any, NamedTuple

from tubelet.analytics.counting import Counter, Event
from tubelet.frame import Frame
from tubelet.media.writers import _date, json_line
from tubelet.serving.counting import counts_of
from tubelet.serving.server.metrics import Metrics
from tubelet.serving.server.replies import line


class Result(NamedTuple):
    text: str
    frame: int
    events: int


class Results:
    """For the stream's own thread, but any may read `totals`."""

    def __init__(self, kind: str, counter: Counter, metrics: Metrics) -> None:
        self._kind, self._counter, self._metrics = kind, counter, metrics
        self._tally([])

    def check_size(self, width: int, height: int) -> None:
        for shape in self._counter.shapes:
            shape.check_inside(width, height)

    def of(self, frame: Frame) -> Result:
        self._metrics.count(self._kind, frame)
        text, events = json_line(frame), self._counter.update(frame)
        if events:
            text = line(json.loads(text) | self._tally(events))
        return Result(text, frame.index, len(events))

    def ending(self) -> list[str]:
        """The line that follows the last frame, if anything is counted."""
        return [line(self._tally(self._counter.finish()))] if self._counter.shapes else []

    def _tally(self, events: list[Event]) -> dict[str, Any]:
        counter = self._counter
        self.totals: dict[str, Any] = {
            "counts": counts_of(counter),
            "seconds": {
                zone: {label: round(time, 6) for label, time in labels.items()}
                for zone, labels in counter.seconds.items()
            },
        }
        return {"events": list(map(_record, events)), **self.totals}


def _record(event: Event) -> dict[str, Any]:
    record = {name: round(v, 6) if isinstance(v, float) else v for name, v in asdict(event).items()}
    if event.wall_time is None:
        del record["wall_time"]
    else:
        record["wall_time"] = _date(event.wall_time)
    return record
