"""What each container's structure says about its length.

FFmpeg ends quietly at a cut and skips quietly over garbage, and a header's frame count may simply be wrong.
The sizes that a container gives its parts are the dependable sign.
"""

import re
from collections.abc import Callable, Generator

# A walk goes forwards only. It yields a position and a count, and is sent those bytes, or fewer at the end.
# It returns the least size that the whole can have.
Walk = Generator[tuple[int, int], bytes, int]
# Given the first bytes, the last bytes and the size: how many bytes are missing at least.
Ending = Callable[[bytes, bytes, int], int]

SEGMENT, CLUSTER = 0x18538067, 0x1F43B675
MATROSKA_LEAVES = {
    *(0x1A45DFA3, 0xEC, 0xBF),  # file header, padding, checksum
    *(0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367),  # of a segment
    *(0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF),  # of a cluster
}
CHROMA_STEPS = {b"420": (2, 2), b"422": (2, 1), b"444": (1, 1), b"411": (4, 1)}


class GarbledError(Exception):
    """Its argument is the position at which a part should have begun."""


def _mp4() -> Walk:
    at = least = 0
    while len(header := (yield at, 16)) >= 8:
        length = int.from_bytes(header[:4], "big")
        if length == 1:
            length = int.from_bytes(header[8:], "big")
        if length < 8:
            break
        at += length
        if header[4:8] in (b"mdat", b"moof", b"moov"):  # phones append data of their own
            least = at
    return least


def _matroska() -> Walk:
    at, least, end = 0, 0, None
    while (end is None or at < end) and (header := (yield at, 12)):
        start = 9 - header[0].bit_length()  # EBML's integers give their own length by their first set bit
        if start <= 4 and start >= len(header):
            return at + start + 1
        element = int.from_bytes(header[:start], "big")
        if element not in MATROSKA_LEAVES and element not in (SEGMENT, CLUSTER):
            raise GarbledError(at)
        if not (width := 9 - header[start].bit_length()) <= 8:
            raise GarbledError(at)
        ones = (1 << 7 * width) - 1
        length = int.from_bytes(header[start : start + width], "big") & ones
        at += start + width
        if element in MATROSKA_LEAVES:
            at += length
        elif length != ones:  # or it is a live recording, of unknown length
            least = max(least, at + length)
            end = at + length if element == SEGMENT else end
    return max(at, least)


def _avi() -> Walk:
    at, least, end = 0, 0, None
    while header := (yield at, 8):
        kind, length = header[:4], int.from_bytes(header[4:], "little")
        if kind == b"RIFF":
            end = None if length in (0, 0xFFFFFFFF) else at + 8 + length  # unknown, if written to a pipe
        elif end is not None and at >= end:
            break
        elif not kind.replace(b" ", b"").isalnum():
            raise GarbledError(at)
        if kind in (b"RIFF", b"LIST"):
            at += 12
        else:
            least = at + 8 + length
            at = least + length % 2
    return max(least, end or 0)


def _flv() -> Walk:
    at = 13
    while header := (yield at, 4):
        if header[0] & 0x1F not in (8, 9, 18):  # audio, video, script
            raise GarbledError(at)
        at += 15 + int.from_bytes(header[1:], "big")
    return at


def _ogg() -> Walk:
    at, closed = 0, False
    while len(header := (yield at, 27 + 255)) >= 27:
        if header[:4] != b"OggS":
            if closed:
                break
            raise GarbledError(at)
        at += 27 + header[26] + sum(header[27 : 27 + header[26]])
        closed = bool(header[5] & 4)  # the last page of a stream
    return at if closed else at + 27


def _mxf() -> Walk:
    at = 0
    while header := (yield at, 25):
        if len(header) < 17:
            return at + 17
        if header[:4] != b"\x06\x0e\x2b\x34":
            if not at:  # some begin with data of their own
                return 0
            raise GarbledError(at)
        width = header[16] - 0x80
        at += 17 + (header[16] if width < 0 else width + int.from_bytes(header[17 : 17 + width], "big"))
    return at


def _transport_stream(head: bytes, tail: bytes, size: int) -> int:
    for length, sync in ((188, 0), (192, 4), (204, 0)):
        if set(head[sync::length]) == {0x47}:
            return -size % length
    return 0


def _y4m(head: bytes, tail: bytes, size: int) -> int:
    header = re.match(rb"YUV4MPEG2 W(\d+) H(\d+) (?:.*?\bC(\d{3}|mono)(p?\d+|alpha)?)?.*\n(?=FRAME\n)", head)
    if not header or header[4] == b"alpha":
        return 0
    width, height = int(header[1]), int(header[2])
    steps = CHROMA_STEPS.get(header[3] or b"420")
    samples = width * height + (2 * -(-width // steps[0]) * -(-height // steps[1]) if steps else 0)
    return (header.end() - size) % (len(b"FRAME\n") + samples * (2 if header[4] else 1))


def _closed_by(marker: bytes) -> Ending:
    return lambda head, tail, size: int(marker not in tail and any(tail))  # cameras pad with zeros


# By the first name of FFmpeg's demuxer.
WALKS: dict[str, Callable[[], Walk]] = {
    "mov": _mp4,
    "matroska": _matroska,
    "avi": _avi,
    "flv": _flv,
    "ogg": _ogg,
    "mxf": _mxf,
}
ENDINGS: dict[str, Ending] = {
    "mpegts": _transport_stream,
    "yuv4mpegpipe": _y4m,
    "gif": _closed_by(b"\0;"),
    **dict.fromkeys(("mjpeg", "mpjpeg", "jpeg_pipe"), _closed_by(b"\xff\xd9")),
}
