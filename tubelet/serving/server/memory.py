"""The memory budget: the most that each stream can come to hold, and whether there is room for it."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from fastapi import HTTPException

from tubelet.bundles.program import LONGEST_GAP
from tubelet.engine.realtime import CATCH_UP, MOST_BYTES, MOST_FRAMES
from tubelet.media.camera import QUEUE_BYTES
from tubelet.media.read_ahead import READ_AHEAD, READ_AHEAD_BYTES
from tubelet.serving.server.replies import RETRY
from tubelet.serving.server.settings import MEGABYTE, Limits

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
DEFAULT_SHARE = 0.75
SPARE = 150 * MEGABYTE  # for connections that have no stream, and for the engine's buffers to grow

CONNECTION = 4 * MEGABYTE  # threads, sockets' buffers, results not yet read
MESSAGE_COPIES = 4  # one being decoded, one waiting, and one coming in, which is copied to be unmasked
TRACKER = 20 * MEGABYTE  # its tables, and the tensors of a step
FEATURE_MAP = 2_400_000  # clip mode keeps one for each step since the last keyframe
USUAL_STEPS = 20  # between keyframes, where the scene moves just enough to be tracked
DECODER_FRAMES = 18  # H.264 and HEVC may refer to 16, besides the one being decoded and the one given out
SIDE_DATA = 0.75  # bytes a pixel of a decoder's frame, mostly motion vectors
IMAGE_DECODING = 24  # bytes a pixel, in Pillow's copies
RGB = 3


def stream_bytes(
    kind: str, options: Mapping[str, Any], limits: Limits, pixels: int = 0, depth: float = RGB
) -> int:
    """
    Args:
        options: keywords of `Engine.stream`.
        pixels, depth: of its largest frame, 0 until one has come; its bytes a pixel, as decoded.
    """
    total = CONNECTION + MESSAGE_COPIES * limits.frame_bytes * (kind == "websocket")
    if not pixels:
        return total
    live = options["mode"] == "live"
    total += TRACKER + (0 if live else FEATURE_MAP * _steps(options)) + 2 * RGB * pixels
    if kind == "websocket":
        return total + IMAGE_DECODING * pixels
    frame = pixels * depth
    if kind == "upload":
        waiting = min(READ_AHEAD, max(2, READ_AHEAD_BYTES // (2 * pixels)))
    else:  # in the camera's queue, and in live mode for the detector's result
        waiting = 2 + int(QUEUE_BYTES / frame)
        waiting += live * (1 + min(MOST_FRAMES, max(CATCH_UP, int(MOST_BYTES / frame))))
    decoder = DECODER_FRAMES * (frame + SIDE_DATA * pixels)
    # A video may grow at any frame, and the first larger one is decoded before room can be asked for.
    return total + math.ceil(decoder + waiting * frame) + RGB * limits.frame_pixels


def _steps(options: Mapping[str, Any]) -> int:
    if (every := options.get("every", "auto")) != "auto":
        return every
    usual = USUAL_STEPS / math.sqrt(min(options.get("effort") or 1, 1))
    return min(LONGEST_GAP, math.ceil(max(usual, 2 / (options.get("budget") or 1))))


def default_budget() -> int:
    sizes = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        if path.exists() and (text := path.read_text().strip()).isdecimal():
            sizes.append(int(text))
    return int(DEFAULT_SHARE * min(sizes))


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


@dataclass
class Reservation:
    bytes: int = 0
    ended: bool = False


class Budget:
    """Of the whole process. Any thread may use it."""

    def __init__(self, total: int | None) -> None:
        self.total = total or default_budget()
        self.engine = 0  # what the process holds with no stream
        self.reserved = 0  # by streams
        self._lock = threading.Lock()

    @property
    def for_streams(self) -> int:
        return self.total - self.engine

    def grow(self, reservation: Reservation, size: int) -> None:
        with self._lock:
            more = size - reservation.bytes
            if more <= 0 or reservation.ended:
                return
            needs = f"the stream needs {math.ceil(size / MEGABYTE):,} MB of memory"
            if size > self.for_streams:
                raise HTTPException(
                    413,
                    f"{needs}, and all streams together have {self.for_streams // MEGABYTE:,}; "
                    "send smaller frames, or the operator can raise --max-memory-mb",
                )
            if max(self.engine + self.reserved, resident_bytes()) + more > self.total:
                raise HTTPException(
                    429, f"{needs}, and that is not free; try again when one has ended", RETRY
                )
            reservation.bytes, self.reserved = size, self.reserved + more

    def end(self, reservation: Reservation) -> None:
        with self._lock:
            self.reserved -= reservation.bytes
            reservation.bytes, reservation.ended = 0, True
