"""Finds where a video file's structure breaks.

FFmpeg ends quietly at a cut and skips quietly over garbage, and a header's frame count may simply be wrong.
The sizes that a container gives its parts are the dependable sign.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

SEGMENT, CLUSTER = 0x18538067, 0x1F43B675
MATROSKA_LEAVES = {
    *(0x1A45DFA3, 0xEC, 0xBF),  # file header, padding, checksum
    *(0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367),  # of a segment
    *(0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF),  # of a cluster
}


def find_fault(path: Path, demuxer: str) -> str | None:
    """What is wrong with the file, as a clause; None if nothing is, or if its format cannot tell."""
    walk = WALKERS.get(demuxer.split(",")[0])
    if walk is None:
        return None
    size = path.stat().st_size
    with path.open("rb") as file:
        reached = walk(file, size)
    if reached > size:
        return f"the file is cut short (at least {reached - size:,} bytes are missing)"
    return f"the file is garbled at byte {reached:,} of {size:,}" if reached < size else None


# A walker returns the file's size if all is well, less where it meets garbage, and more if a part overruns.


def _mp4(file: BinaryIO, size: int) -> int:
    at = 0
    while at + 8 <= size:
        file.seek(at)
        header = file.read(16)
        length = int.from_bytes(header[:4], "big")
        if length == 1:
            length = int.from_bytes(header[8:], "big")
        if at + length > size and header[4:8] in (b"mdat", b"moof", b"moov"):
            return at + length
        if length < 8:
            break
        at += length
    return size  # phones append data of their own


def _matroska(file: BinaryIO, size: int) -> int:
    def number() -> tuple[int, int]:
        """EBML's variable-length integer, and the marker bit that gives its length."""
        first = file.read(1) or b"\0"
        length = 9 - first[0].bit_length()
        return int.from_bytes(first + file.read(length - 1), "big"), 1 << 7 * length

    at, end = 0, size
    while at < end:
        file.seek(at)
        (element, _), (length, marker) = number(), number()
        length -= marker
        if element == SEGMENT and length != marker - 1:  # all ones: a live recording, of unknown length
            end = file.tell() + length
            if end > size:
                return end
        if element in (SEGMENT, CLUSTER):
            at = file.tell()
        elif element in MATROSKA_LEAVES and length >= 0:
            at = file.tell() + length
        else:
            return at
    return max(at, size)


def _avi(file: BinaryIO, size: int) -> int:
    at, end = 0, 0
    while at < size:
        file.seek(at)
        kind, length = file.read(4), int.from_bytes(file.read(4), "little")
        if kind == b"RIFF":
            end = size if length in (0, 0xFFFFFFFF) else at + 8 + length  # unknown, if written to a pipe
            if end > size:
                return end
        elif at >= end:
            break
        elif not kind.replace(b" ", b"").isalnum():
            return at
        if kind in (b"RIFF", b"LIST"):
            at += 12
        elif at + 8 + length > size:
            return at + 8 + length
        else:
            at += 8 + length + length % 2
    return size


def _flv(file: BinaryIO, size: int) -> int:
    at = 13
    while at < size:
        file.seek(at)
        header = file.read(4)
        if header[0] & 0x1F not in (8, 9, 18):  # audio, video, script
            break
        at += 15 + int.from_bytes(header[1:], "big")
    return at


def _transport_stream(file: BinaryIO, size: int) -> int:
    head = file.read(2048)
    for length, sync in ((188, 0), (192, 4), (204, 0)):
        if set(head[sync::length]) == {0x47}:
            return size + -size % length
    return size


WALKERS: dict[str, Callable[[BinaryIO, int], int]] = {
    "mov": _mp4,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "mpegts": _transport_stream,
}
