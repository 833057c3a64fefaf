"""Finds where the structure of a file, or of what comes through a pipe, breaks."""

import select
import sys
from io import RawIOBase
from pathlib import Path

from tubelet.media.containers import ENDINGS, WALKS, GarbledError

HEAD, TAIL = 2048, 256  # bytes
MOST_KEPT = 32_000_000  # an MP4 with its index at the end is read whole before its format is known
POLL = 0.1  # seconds between looks at `stopped`


class _Inspection:
    def __init__(self, demuxer: str) -> None:
        name = demuxer.split(",")[0]
        self._walk, self._ending = WALKS[name]() if name in WALKS else None, ENDINGS.get(name)
        self.wanted = next(self._walk) if self._walk else None  # position and count
        self._least, self._garbled = 0, ""

    def give(self, data: bytes) -> None:
        assert self._walk
        try:
            self.wanted = self._walk.send(data)
        except StopIteration as end:
            self.wanted, self._least = None, end.value
        except GarbledError as error:
            self.wanted, self._garbled = None, f"garbled at byte {error.args[0]:,}"

    def fault(self, head: bytes, tail: bytes, size: int | None) -> str | None:
        """size: None if the end was never reached."""
        if self._garbled or size is None:
            return self._garbled or None
        missing = self._ending(head, tail, size) if self._ending else self._least - size
        return f"cut short (at least {missing:,} bytes are missing)" if missing > 0 else None


def find_fault(path: Path, demuxer: str) -> str | None:
    """What is wrong with the file, as a clause; None if nothing is, or if its format cannot tell."""
    inspection, size = _Inspection(demuxer), path.stat().st_size
    with path.open("rb") as file:

        def read(at: int, count: int) -> bytes:
            file.seek(min(max(at, 0), size))
            return file.read(count)

        while inspection.wanted:
            inspection.give(read(*inspection.wanted))
        fault = inspection.fault(read(0, HEAD), read(size - TAIL, TAIL), size)
    return fault and f"the file is {fault}"


class WatchedPipe:
    """FFmpeg reads a pipe through it, and it inspects what passes."""

    def __init__(self, pipe: RawIOBase) -> None:
        self._pipe = pipe
        self.stopped = False  # set it to end a read that waits for a silent writer
        self._inspection: _Inspection | None = None
        self._kept = bytearray()  # the last bytes read, from the first that the inspection may still want
        self._head, self._tail, self._size, self._ended = b"", b"", 0, False

    def watch(self, demuxer: str) -> None:
        """Until the format is known, all that passes is kept."""
        self._inspection = self._inspection or _Inspection(demuxer)
        self._inspect()

    def read(self, count: int) -> bytes:
        while sys.platform != "win32" and not select.select([self._pipe], [], [], POLL)[0]:
            if self.stopped:
                return b""
        data = self._pipe.read(count) or b""
        self._head += data[: HEAD - len(self._head)]
        self._tail = (self._tail + data[-TAIL:])[-TAIL:]
        self._kept += data
        self._size, self._ended = self._size + len(data), not data
        self._inspect()
        return data

    def close(self) -> None:
        self._pipe.close()

    def fault(self) -> str | None:
        """As `find_fault`."""
        assert self._inspection
        fault = self._inspection.fault(self._head, self._tail, self._size if self._ended else None)
        return fault and f"it is {fault}"

    def _inspect(self) -> None:
        if self._inspection is None:
            if len(self._kept) > MOST_KEPT:
                self.watch("unknown")
            return
        while wanted := self._inspection.wanted:
            at, count = wanted
            del self._kept[: max(0, len(self._kept) - (self._size - at))]
            if at + count > self._size and not self._ended:
                return
            self._inspection.give(bytes(self._kept[:count]))
        self._kept.clear()
