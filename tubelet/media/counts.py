"""Writes the table of counts by interval."""

import contextlib
from pathlib import Path

from tubelet.analytics.counting import Counter, Event
from tubelet.analytics.intervals import Count, CountTable
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.source import Source
from tubelet.media.writers import RecordWriter

MOST_INTERVALS = 1_000_000  # of a file, whose times may jump by any amount


class CountsWriter:
    def __init__(
        self, path: Path, source: Source, counter: Counter, interval: float | None, as_csv: bool
    ) -> None:
        self._source, self._shapes, self._interval = source, counter.shapes, interval
        self._table, self._records = CountTable(source.time_zone), RecordWriter(path, source, Count, as_csv)

    def write(self, item: Frame | Event) -> None:
        seconds = item.time - self._table.start
        if self._interval and seconds > MOST_INTERVALS * self._interval and not self._source.live:
            self._shapes = []  # nothing is left for `close` to write
            raise TubeletError(
                f"{self._source.name}: has over {MOST_INTERVALS:,} intervals; give a longer --interval"
            )
        self._table.update(item)

    def close(self) -> None:
        with contextlib.closing(self._records):
            for row in self._table.rows(self._shapes, self._interval) if self._shapes else ():
                self._records.write(row)
