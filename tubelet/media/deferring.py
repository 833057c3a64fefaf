"""Leaves H.264's non-reference frames undecoded until their pixels are read, which most never are."""

import contextlib
import heapq
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import av

from tubelet.media.decoding import DECODER_OPTIONS, Losses, decode_packets

SLICE, IDR_SLICE = 1, 5  # NAL unit types
HARMLESS = 6, 9, 12  # SEI, access unit delimiter, filler
FIRST_PAUSE = 32  # frames that are all decoded: at the start, and twice as many after each recovery
MOST_PACKETS, MOST_BYTES = 1000, 32_000_000  # kept since an IDR frame
COLOUR_TAGS = "colorspace", "color_range", "color_trc", "color_primaries"


@dataclass(order=True)
class Deferred:
    """Stands in for a frame."""

    pts: int
    decode: Callable[[], av.VideoFrame] = field(compare=False)


def can_defer(stream: av.VideoStream) -> bool:
    """MP4 and Matroska time each packet, and put a length before each NAL unit."""
    codec, demuxer = stream.codec_context, stream.container.format.name.split(",")[0]
    header = codec.extradata or b""
    return demuxer in ("mov", "matroska") and codec.name == "h264" and len(header) > 6 and header[0] == 1


class Deferrer:
    """A deferred frame is recovered by a second decoder, from the packets since the last IDR frame."""

    def __init__(self, stream: av.VideoStream, losses: Losses) -> None:
        self._stream, self._losses = stream, losses
        self._header = bytes(stream.codec_context.extradata or b"")
        self._tags = {name: getattr(stream.codec_context, name) for name in COLOUR_TAGS}
        self._unreferenced: set[int] = set()
        self._deferred: list[Deferred] = []
        self._count, self._pause, self._resume = 0, FIRST_PAUSE, FIRST_PAUSE
        self._latest: int | None = None
        self._lock, self._wanted = threading.Lock(), 0  # these four are the second decoder's
        self._group: list[av.Packet] = []
        self._again: Iterator[av.VideoFrame] = iter(())

    def frames(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.VideoFrame | Deferred, bool]]:
        """Every frame in order, and whether it is a non-reference one, be it deferred or not."""
        for frame in decode_packets(self._needed(packets), self._stream, self._losses):
            while self._deferred and frame.pts is not None and self._deferred[0].pts < frame.pts:
                yield heapq.heappop(self._deferred), True
            self._latest, unreferenced = frame.pts, frame.pts in self._unreferenced
            self._unreferenced.discard(frame.pts)  # type: ignore[arg-type]
            yield frame, unreferenced
        yield from ((each, True) for each in sorted(self._deferred))

    def _needed(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        group: list[av.Packet] = []
        size = 0
        for self._count, packet in enumerate(packets):
            units = self._units(packet)
            if any(kind == IDR_SLICE for kind, _ in units):
                group, size = [packet], 0
            elif group and packet.size and len(group) < MOST_PACKETS and size < MOST_BYTES:
                group.append(packet)
                size += packet.size
            else:
                group = []
            if packet.pts is None or packet.is_discard or packet.is_corrupt or not _is_unreferenced(units):
                yield packet
                continue
            sound = not (self._losses.packets or self._losses.patched)
            in_order = self._latest is not None and packet.pts > self._latest
            if group and sound and in_order and self._count >= self._resume:
                heapq.heappush(
                    self._deferred, Deferred(packet.pts, partial(self._recover, group, packet.pts))
                )
            else:
                self._unreferenced.add(packet.pts)
                yield packet

    def _units(self, packet: av.Packet) -> list[tuple[int, int]]:
        """The type and nal_ref_idc of each NAL unit, or none if their lengths do not add up."""
        data, width, at, units = memoryview(packet) if packet.size else b"", self._header[4] % 4 + 1, 0, []
        while at + width < len(data):
            units.append((data[at + width] & 0x9F, data[at + width] >> 5))
            at += width + int.from_bytes(data[at : at + width], "big")
        return units if at == len(data) else []

    def _recover(self, group: list[av.Packet], pts: int) -> av.VideoFrame:
        with self._lock:
            if self._count >= self._resume:
                self._pause *= 2
            self._resume = self._count + self._pause
            going_on, self._wanted = group is self._group and pts > self._wanted, pts
            frame = _reach(self._again, pts) if going_on else None
            if frame is None or frame.pts != pts:  # the group may have grown since its decoder was drained
                self._group, self._again = group, self._decode_again(group)
                frame = _reach(self._again, pts)
            assert frame is not None  # the group's first frames have been decoded once already
            self._losses.patched += frame.is_corrupt or frame.pts != pts
            return frame

    def _decode_again(self, group: list[av.Packet]) -> Iterator[av.VideoFrame]:
        codec = av.VideoCodecContext.create("h264", "r")
        codec.extradata, codec.thread_count, codec.options = self._header, 1, dict(DECODER_OPTIONS)
        for name, value in self._tags.items():
            setattr(codec, name, value)
        for packet in group:
            if (packet.pts or 0) >= self._wanted or not _is_unreferenced(self._units(packet)):
                with contextlib.suppress(av.FFmpegError):
                    yield from codec.decode(packet)
        yield from codec.decode(None)


def _reach(frames: Iterator[av.VideoFrame], pts: int) -> av.VideoFrame | None:
    """The frame of that time or, if it is lost, a neighbour."""
    frame = None
    for frame in frames:
        if (frame.pts or 0) >= pts:
            break
    return frame


def _is_unreferenced(units: list[tuple[int, int]]) -> bool:
    return (SLICE, 0) in units and all(unit == (SLICE, 0) or unit[0] in HARMLESS for unit in units)
