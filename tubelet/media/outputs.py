"""A run's output files: checked first, written beside their targets, and renamed at the end."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.source import Source
from tubelet.media.writers import CocoWriter, CsvWriter, JsonLinesWriter, MotWriter, Writer


def _drawn_video(path: Path, source: Source) -> Writer:
    from tubelet.media.drawn_video import DrawnVideoWriter

    return DrawnVideoWriter(path, source)


FORMATS: dict[str, Callable[[Path, Source], Writer]] = {
    ".jsonl": JsonLinesWriter,
    ".txt": MotWriter,
    ".csv": CsvWriter,
    ".json": CocoWriter,
    ".mp4": _drawn_video,
}


class Outputs:
    """A context manager. Earlier files are replaced only if it ends with no error and at least one frame."""

    def __init__(self, paths: Iterable[Path], source: Source, *, inputs: Iterable[Path] = ()) -> None:
        """`inputs` are files besides the source's that must not be written over."""
        self._paths, self._source, self._has_frames = list(paths), source, False
        self._writers: dict[Path, Writer] = {}
        self._drafts: dict[Path, Path] = {}
        inputs = [*source.files, *inputs]
        for position, path in enumerate(self._paths):
            with _blame(path):
                _check(path, inputs, self._paths[:position])

    def __enter__(self) -> "Outputs":
        try:
            for path in self._paths:
                with _blame(path):
                    draft = path.resolve().with_name(f".tubelet-{secrets.token_hex(6)}.part")
                    draft.touch(exist_ok=False)
                    self._drafts[path] = draft
                    self._writers[path] = FORMATS[path.suffix.lower()](draft, self._source)
        except BaseException:
            self._discard()
            raise
        return self

    def write(self, frame: Frame) -> None:
        for path, writer in self._writers.items():
            with _blame(path):
                writer.write(frame)
        self._has_frames = True

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None and self._has_frames:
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


def _check(path: Path, inputs: list[Path], earlier: list[Path]) -> None:
    if path.suffix.lower() not in FORMATS:
        raise TubeletError(f"{path}: unknown output format; end the name with {', '.join(FORMATS)}")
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
