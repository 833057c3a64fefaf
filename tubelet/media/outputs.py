"""A run's outputs: checked first, locked, and finished one by one, so that a failure spares the rest."""

import collections
import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tubelet.analytics.counting import Counter
from tubelet.analytics.tables import Track, TrackTable
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.claims import Claim, clear_leftovers, set_aside
from tubelet.media.formats import (
    COUNT_FORMATS,
    EVENT_FORMATS,
    FORMATS,
    PICTURES,
    TRACK_FORMATS,
    YOLO,
    Format,
    Setting,
)
from tubelet.media.growing import Syncer, sync
from tubelet.media.handover import Handover
from tubelet.media.pictures import WRITTEN_NAMES
from tubelet.media.source import Source

__all__ = ["FORMATS", "IncompleteOutputError", "Outputs"]

logger = logging.getLogger(__name__)


class IncompleteOutputError(TubeletError):
    """An output could not be finished. All that could be written is kept."""


@dataclass
class _Output:
    path: Path
    format: Format
    in_place: bool
    claim: Any = None
    writer: Any = None


class Outputs:
    """A context manager. A file's outputs replace earlier ones if it ends with no error and a frame or more.

    A camera cannot be read again, so its outputs are kept however it ends. At its first frame an earlier
    recording is set aside, and the formats that can grow are written in place.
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
        counts: Path | None = None,
        interval: float | None = None,
        yolo: Path | None = None,
        pictures: Path | None = None,
        sample_rate: float | None = None,
    ) -> None:
        """
        Args:
            inputs: files besides the source's that must not be written over.
            counter: it is given each frame, and drawn on the video.
            events, tracks: tables of the counter's events and of the tracks.
            counts, interval: a table of its counts, and the seconds of a row there and in the report.
            yolo, pictures: folders for a YOLO data set, and for the pictures that a COCO file names.
            sample_rate: how many frames a second go into those and the COCO file.
        """
        self._source, self._counter, self._table = source, counter or Counter(), TrackTable()
        self._setting = Setting(source, self._counter, sample_rate, interval)
        self.labels: collections.Counter[str] = collections.Counter()  # of the tracks that have ended
        self.written: list[Path] = []  # once it has ended
        self._failures: list[str] = []
        self._has_frames, self._events = False, events
        self._syncer: Syncer | None = None
        self._handover: Handover | None = None
        wanted = [(path, _format(path, FORMATS)) for path in paths]
        wanted += [(counts, _format(counts, COUNT_FORMATS))] if counts else []
        self._journal = _journal(wanted) if source.live else None
        tables = (self._journal, FORMATS), (events, EVENT_FORMATS), (tracks, TRACK_FORMATS)
        wanted += [(path, _format(path, formats)) for path, formats in tables if path]
        wanted += [(path, format) for path, format in ((yolo, YOLO), (pictures, PICTURES)) if path]
        self._outputs = [_Output(path, format, source.live and format.grows) for path, format in wanted]
        self.needs_images = any(format.needs_images for _, format in wanted)
        self.needs_size = any(format.needs_size for _, format in wanted)
        inputs = [*source.files, *inputs]
        for position, (path, format) in enumerate(wanted):
            with _blame(path):
                _check_name(path, [earlier for earlier, _ in wanted[:position]])
                if format.is_folder:
                    _check_folder(path, source.live)
                else:
                    _check_file(path, inputs)

    def __enter__(self) -> "Outputs":
        with contextlib.ExitStack() as stack:
            for folder in {output.path.resolve().parent for output in self._outputs}:
                clear_leftovers(folder)
            for output in self._outputs:
                with _blame(output.path):
                    output.claim = Claim(output.path)
                    stack.callback(_discard, output)
                    if not output.in_place:
                        output.writer = output.format.open(output.claim.draft, self._setting)
            self._cleanup = stack.pop_all()
        return self

    def write(self, frame: Frame) -> None:
        if self._source.live and not self._has_frames:
            self._begin_recording(frame)
        self._has_frames = True
        events = self._counter.update(frame)
        if self._handover:
            self._handover.update(frame, events)
        self._give([frame, *events], self._table.update(frame))
        if self._failures and not self._outputs:
            raise self._error()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if self._syncer:
                self._syncer.stop()
            if self._has_frames and (error is None or self._source.live):
                self._give(self._counter.finish(), self._table.finish())
                if self._handover:
                    self._handover.close()
                self._each(self._finish)
                self.written = [output.path for output in self._outputs]
                if self._journal and not self._failures:
                    self.written.remove(self._journal)
                    self._journal.unlink(missing_ok=True)
        if self._failures and error is None:
            raise self._error()

    def _begin_recording(self, first: Frame) -> None:
        targets = [output.claim.target for output in self._outputs]
        try:
            if kept := set_aside(targets):
                logger.warning("The earlier recording is kept as %s", ", ".join(path.name for path in kept))
        except OSError as error:
            raise TubeletError(f"{error.filename}: cannot be set aside ({error.strerror}); move it") from None
        for output in self._outputs:
            if output.path == self._events:
                self._handover = Handover(output.claim, self._counter, first)
        self._each(self._open_in_place)
        self._syncer = Syncer(output.claim.target for output in self._outputs if output.in_place)

    def _open_in_place(self, output: _Output) -> None:
        if output.in_place:
            output.writer = output.format.open(output.claim.target, self._setting)

    def _give(self, items: Sequence[Any], tracks: Sequence[Track]) -> None:
        def write(output: _Output) -> None:
            for item in (*items, *tracks):
                if isinstance(item, output.format.takes):
                    output.writer.write(item)
            if output.in_place:
                output.claim.keep_mode(output.claim.target)
                if self._syncer and (error := self._syncer.errors.get(output.claim.target)):
                    raise error

        for track in tracks:
            self.labels[track.label] += 1
        self._each(write)

    def _finish(self, output: _Output) -> None:
        writer, output.writer = output.writer, None
        writer.close()
        if output.in_place:
            output.claim.keep_mode(output.claim.target)
            sync(output.claim.target, name_too=True)
        else:
            output.claim.place()

    def _each(self, action: Callable[[_Output], None]) -> None:
        """An output for which it fails is given up."""
        for output in list(self._outputs):
            try:
                action(output)
            except OSError as error:
                self._outputs.remove(output)
                self._failures.append(f"{output.path}: cannot be written ({error.strerror})")
                _discard(output)
                if self._outputs:
                    logger.warning("%s; going on with the other outputs", self._failures[-1])

    def _error(self) -> TubeletError:
        failures = "; ".join(self._failures)
        if self.written or self._source.live:
            return IncompleteOutputError(f"{failures}; all else is kept")
        return TubeletError(f"{failures}; write it elsewhere")


def _discard(output: _Output) -> None:
    writer, output.writer = output.writer, None
    try:
        with contextlib.suppress(OSError):  # a full disk fails again here; the first error is told
            if writer:
                writer.close()
    finally:
        output.claim.release()


def _journal(wanted: list[tuple[Path, Format]]) -> Path | None:
    """Where a camera's results are saved, if a format that does not grow could not be replayed otherwise."""
    if any(format is FORMATS[".jsonl"] for _, format in wanted):
        return None
    return next((path.with_name(f"{path.name}.jsonl") for path, format in wanted if not format.grows), None)


def _format(path: Path, formats: Mapping[str, Format]) -> Format:
    if path.suffix.lower() not in formats:
        raise TubeletError(f"{path}: unknown output format; end the name with {', '.join(formats)}")
    return formats[path.suffix.lower()]


def _check_name(path: Path, earlier: list[Path]) -> None:
    for other in earlier:
        if path.resolve() == other.resolve():
            raise TubeletError(f"{path}: given twice as an output; give each file once")
        if path.resolve() in other.resolve().parents or other.resolve() in path.resolve().parents:
            raise TubeletError(f"{path} and {other}: one output is inside the other; put them side by side")
    if not path.parent.is_dir():
        raise TubeletError(f"{path}: the folder {path.parent} does not exist; create it first")


def _check_file(path: Path, inputs: list[Path]) -> None:
    if path.exists():
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise TubeletError(f"{path}: is an input of this run; give the output another name")
        if not path.is_file():
            raise TubeletError(f"{path}: is a folder or a device, not a file; give the output another name")
        if not os.access(path, os.W_OK):
            raise TubeletError(f"{path}: is read-only; give the output another name")


def _check_folder(path: Path, live: bool) -> None:
    """Labels may have been corrected since, so a folder is never replaced. A camera's is set aside."""
    if path.exists() and not all(live and WRITTEN_NAMES.fullmatch(each.name) for each in path.iterdir()):
        raise TubeletError(f"{path}: is not empty; name a new folder")


@contextlib.contextmanager
def _blame(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TubeletError(f"{path}: cannot be written ({error.strerror}); write it elsewhere") from None
