"""Files that are read while a camera adds to them, and that are whole whenever the run is killed."""

import contextlib
import io
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

SYNC_SECONDS = 1.0


class GrowingFile(io.RawIOBase):
    """What is written between two calls of `commit` reaches the file whole or not at all."""

    def __init__(self, path: Path) -> None:
        """The file appears at the first commit."""
        self._path, self._pending, self._size = path, bytearray(), 0
        self._file: io.FileIO | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._pending += data
        return len(data)

    @property
    def pending(self) -> bool:
        return bool(self._pending)

    def commit(self) -> None:
        self._file = self._file or io.FileIO(self._path, "w")
        data, self._pending = memoryview(self._pending), bytearray()
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError:
            self._file.truncate(self._size)
            self._file.seek(self._size)
            raise
        self._size = self._file.tell()

    def close(self) -> None:
        super().close()
        if self._file:
            self._file.close()


class Syncer:
    """Has files written to their disks every second, on a thread, since that can take many frames' time."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.errors: dict[Path, OSError] = {}
        self._paths, self._stopped = list(paths), threading.Event()
        self._thread = threading.Thread(target=self._run, name="tubelet-sync", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        sizes: dict[Path, int] = {}
        while not self._stopped.wait(SYNC_SECONDS):
            for path in self._paths:
                try:
                    if sizes.get(path) != (size := path.stat().st_size):
                        sync(path, name_too=path not in sizes)
                        sizes[path] = size
                except FileNotFoundError:  # it has nothing yet
                    pass
                except OSError as error:
                    self.errors[path] = error


def sync(path: Path, *, name_too: bool = False) -> None:
    """name_too: also its folder, without which a new file may be gone after a power cut."""
    if path.is_file():
        _fsync(path, os.O_WRONLY)
    if name_too:
        with contextlib.suppress(OSError):  # Windows and some network disks cannot
            _fsync(path.parent, os.O_RDONLY)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
