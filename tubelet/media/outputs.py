"""A run's output files: checked first, written beside their targets, and renamed at the end."""

import collections
import contextlib
import os
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from tubelet.analytics.counting import Counter, Event
from tubelet.analytics.tables import Track, TrackTable
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.cvat import CvatWriter
from tubelet.media.source import Source
from tubelet.media.writers import CocoWriter, CsvWriter, JsonLinesWriter, MotWriter, RecordWriter, Writer


def _drawn_video(path: Path, source: Source, counter: Counter | None = None) -> Writer:
    from tubelet.media.drawn_video import DrawnVideoWriter

    return DrawnVideoWriter(path, source, counter)


FORMATS: dict[str, Callable[[Path, Source], Writer]] = {
    ".jsonl": JsonLinesWriter,
    ".txt": MotWriter,
    ".csv": CsvWriter,
    ".json": CocoWriter,
    ".xml": CvatWriter,
    ".mp4": _drawn_video,
}
TABLE_FORMATS = (".csv", ".jsonl")
GROWING = (*TABLE_FORMATS, ".txt")  # valid after every line


class Outputs:
    """A context manager. Earlier files are replaced only if it ends with no error and at least one frame.

    A camera has no end, so its text files are written in place from its first frame on.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        source: Source,
        *,
        inputs: Iterable[Path] = (),
        counter: Counter | None = None,
        events: Path | None = None,
        tracks: Path | None = None,
    ) -> None:
        """
        Args:
            inputs: files besides the source's that must not be written over.
            counter: it is given each frame, and drawn on the video.
            events, tracks: tables of the counter's events and of the tracks.
        """
        self._source, self._has_frames = source, False
        self._counter, self._table, self._events, self._tracks = (
            counter or Counter(),
            TrackTable(),
            events,
            tracks,
        )
        self.labels: collections.Counter[str] = collections.Counter()  # of the tracks that have ended
        self._paths = [*paths, *filter(None, (events, tracks))]
        self._writers: dict[Path, Any] = {}
        self._drafts: dict[Path, Path] = {}
        inputs = [*source.files, *inputs]
        for position, path in enumerate(self._paths):
            with _blame(path):
                _check(
                    path,
                    TABLE_FORMATS if path in (events, tracks) else FORMATS,
                    inputs,
                    self._paths[:position],
                )

    def __enter__(self) -> "Outputs":
        try:
            for path in self._paths:
                with _blame(path):
                    draft = path.resolve().with_name(f".tubelet-{secrets.token_hex(6)}.part")
                    draft.touch(exist_ok=False)
                    self._drafts[path] = draft
                    if not (self._source.live and path.suffix.lower() in GROWING):
                        self._writers[path] = self._open(path, draft)
        except BaseException:
            self._discard()
            raise
        return self

    def write(self, frame: Frame) -> None:
        for path in self._drafts.keys() - self._writers.keys():
            with _blame(path):
                self._drafts.pop(path).unlink()
                self._writers[path] = self._open(path, path)
        self._record(self._counter.update(frame), self._table.update(frame))
        for path, writer in self._writers.items():
            if path not in (self._events, self._tracks):
                with _blame(path):
                    writer.write(frame)
        self._has_frames = True

    def _open(self, path: Path, at: Path) -> Any:
        suffix = path.suffix.lower()
        if path in (self._events, self._tracks):
            return RecordWriter(at, self._source, Event if path == self._events else Track, suffix == ".csv")
        return (
            _drawn_video(at, self._source, self._counter)
            if suffix == ".mp4"
            else FORMATS[suffix](at, self._source)
        )

    def _record(self, events: list[Event], tracks: list[Track]) -> None:
        self.labels.update(track.label for track in tracks)
        for path, records in ((self._events, events), (self._tracks, tracks)):
            if path:
                with _blame(path):
                    for record in records:
                        self._writers[path].write(record)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None and self._has_frames:
                self._record(self._counter.finish(), self._table.finish())
                for path in self._paths:  # finish all before replacing any
                    with _blame(path):
                        self._writers.pop(path).close()
                for path, draft in self._drafts.items():
                    with _blame(path):
                        if path.exists():
                            draft.chmod(path.stat().st_mode)
                        draft.replace(path.resolve())
        finally:
            self._discard()

    def _discard(self) -> None:
        for writer in self._writers.values():
            with contextlib.suppress(OSError):  # a full disk fails again here; the first error is told
                writer.close()
        for draft in self._drafts.values():
            draft.unlink(missing_ok=True)


def _check(path: Path, formats: Collection[str], inputs: list[Path], earlier: list[Path]) -> None:
    if path.suffix.lower() not in formats:
        raise TubeletError(f"{path}: unknown output format; end the name with {', '.join(formats)}")
    if any(path.resolve() == other.resolve() for other in earlier):
        raise TubeletError(f"{path}: given twice as an output; give each file once")
    if not path.parent.is_dir():
        raise TubeletError(f"{path}: the folder {path.parent} does not exist; create it first")
    if path.exists():
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise TubeletError(f"{path}: is an input of this run; give the output another name")
        if not path.is_file():
            raise TubeletError(f"{path}: is a folder or a device, not a file; give the output another name")
        if not os.access(path, os.W_OK):
            raise TubeletError(f"{path}: is read-only; give the output another name")


@contextlib.contextmanager
def _blame(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TubeletError(f"{path}: cannot be written ({error.strerror}); write it elsewhere") from None
