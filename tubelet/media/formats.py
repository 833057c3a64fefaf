"""The kinds of output. A new one is a writer, and a row here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tubelet.analytics.counting import Counter, Event
from tubelet.analytics.tables import Track
from tubelet.frame import Frame
from tubelet.media.counts import CountsWriter
from tubelet.media.cvat import CvatWriter
from tubelet.media.pictures import PicturesWriter, YoloWriter
from tubelet.media.source import Source
from tubelet.media.writers import CocoWriter, CsvWriter, JsonLinesWriter, MotWriter, RecordWriter


@dataclass(frozen=True)
class Setting:
    """What a writer may need to know of its run."""

    source: Source
    counter: Counter
    sample_rate: float | None  # pictures a second, for data sets
    interval: float | None  # seconds, for counts


@dataclass(frozen=True)
class Format:
    open: Callable[[Path, Setting], Any]  # gives an object with `write` and `close`
    takes: tuple[type, ...] = (Frame,)  # what its `write` is given: any of Frame, Event and Track
    grows: bool = False  # valid at every moment, so a camera's is written in place
    needs_size: bool = False
    needs_images: bool = False
    is_folder: bool = False


def _drawn_video(path: Path, run: Setting) -> Any:
    from tubelet.media.drawn_video import DrawnVideoWriter

    return DrawnVideoWriter(path, run.source, run.counter)


def _report(path: Path, run: Setting) -> Any:
    from tubelet.media.report.writer import ReportWriter

    return ReportWriter(path, run.source, run.counter, run.interval)


def _counts(as_csv: bool) -> Format:
    return Format(
        lambda path, run: CountsWriter(path, run.source, run.counter, run.interval, as_csv), (Frame, Event)
    )


def _tables(kind: type) -> dict[str, Format]:
    return {
        ".csv": Format(lambda path, run: RecordWriter(path, run.source, kind, True), (kind,), grows=True),
        ".jsonl": Format(lambda path, run: RecordWriter(path, run.source, kind, False), (kind,), grows=True),
    }


FORMATS = {
    ".jsonl": Format(lambda path, run: JsonLinesWriter(path, run.source), grows=True),
    ".txt": Format(lambda path, run: MotWriter(path, run.source), grows=True),
    ".csv": Format(lambda path, run: CsvWriter(path, run.source), grows=True),
    ".json": Format(lambda path, run: CocoWriter(path, run.source, run.sample_rate), needs_size=True),
    ".xml": Format(lambda path, run: CvatWriter(path, run.source), needs_size=True),
    ".mp4": Format(_drawn_video, grows=True, needs_images=True),
    ".html": Format(_report, (Frame, Event, Track), needs_images=True),
}
COUNT_FORMATS = {".csv": _counts(True), ".jsonl": _counts(False)}
EVENT_FORMATS, TRACK_FORMATS = _tables(Event), _tables(Track)
_FOLDER: dict[str, Any] = {"grows": True, "needs_images": True, "is_folder": True}
YOLO = Format(lambda path, run: YoloWriter(path, run.source, run.sample_rate), **_FOLDER)
PICTURES = Format(lambda path, run: PicturesWriter(path, run.source, run.sample_rate), **_FOLDER)
