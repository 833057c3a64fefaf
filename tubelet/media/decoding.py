"""From an FFmpeg container to frames and their times: what files, pipes and cameras share."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av
from av.container import InputContainer

from tubelet.errors import TubeletError
from tubelet.media.source import DEFAULT_FRAME_RATE, MAX_SIDE, check_size

# Only formats that hold their own frames: a playlist would have FFmpeg open other files and addresses.
# The audio formats are here so that the error can say what the file is.
DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,live_flv,asf,ogg,mxf,nut,ivf,dv,rm,wtv,dhav,gif,apng,"
    "h264,hevc,vvc,m4v,obu,av1,mjpeg,mpjpeg,jpeg_pipe,yuv4mpegpipe,wav,mp3,flac,aac"
)
UNTIMED_DEMUXERS = ("h264", "hevc", "vvc")
DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE**2)}
DECODER_THREADS = min(8, max(1, (os.cpu_count() or 1) // 2))
FULL_HD = 1920 * 1088  # pixels; decoding more of them takes one thread longer than tracking takes the others
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)


def open_container(
    url: Any, protocols: str, *, format: str | None = None, timeout: float | None = None, **options: str
) -> InputContainer:
    """url: or a file object; protocols: all that FFmpeg may use for it. Errors hold the whole address."""
    return av.open(
        url,
        "r",
        format,
        container_options={
            "format_whitelist": format or DEMUXERS,
            "protocol_whitelist": protocols,
            **options,
        },
        options=DECODER_OPTIONS,
        timeout=timeout,
        **LENIENT_TAGS,
    )


def video_stream(name: str, container: InputContainer, *, live: bool = False) -> av.VideoStream:
    """live: for a camera, whose frames each further thread would hold back by one."""
    streams = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
    if not streams:
        detail = " (it holds only audio)" if container.streams.audio else ""
        raise TubeletError(f"{name}: no video stream{detail}")
    best = container.streams.best("video")
    stream = next((s for s in streams if s is best), streams[0])
    if stream.codec_context is None:
        raise TubeletError(f"{name}: FFmpeg has no decoder for its video; convert it to H.264")
    check_size(name, stream.codec_context.width, stream.codec_context.height)
    stream.codec_context.options = dict(DECODER_OPTIONS)
    stream.codec_context.thread_type = "AUTO"
    large = not live and stream.codec_context.width * stream.codec_context.height > FULL_HD
    stream.codec_context.thread_count = max(DECODER_THREADS, 2 if large else 1)
    return stream


def nominal_rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or stream.average_rate or DEFAULT_FRAME_RATE)


@dataclass
class Losses:
    """The signs of damage met while decoding."""

    packets: int = 0
    patched: int = 0
    stopped: list[str] = field(default_factory=list)
    first_time: float | None = None

    def seen(self, time: float) -> None:
        if self.first_time is None and (self.packets or self.patched):
            self.first_time = time

    def clauses(self) -> Iterator[str]:
        yield from self.stopped
        if self.packets:
            yield f"{self.packets} frame(s) lost or incomplete"
        if self.patched:
            yield f"{self.patched} frame(s) patched up by the decoder"
        if self.first_time is not None:
            yield f"the damage starts near {self.first_time:.2f} s"


def decode_packets(
    packets: Iterable[av.Packet], stream: av.VideoStream, losses: Losses
) -> Iterator[av.VideoFrame]:
    def decode(packet: av.Packet | None, whole: bool) -> list[av.VideoFrame]:
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            losses.packets += 1
            return []
        losses.packets += not whole
        return frames

    # A packet marked as incomplete waits for the next. As the last one it is left out: a threaded decoder
    # would fail on it while draining, and drop good frames with it. Where transport streams were joined, the
    # packets' counter starts again, and FFmpeg marks a whole one: the second before the new keyframe.
    joinable = stream.container.format.name == "mpegts"
    waiting: list[av.Packet] = []
    try:
        for packet in packets:
            if not packet.size:
                continue
            if joinable and len(waiting) == 1 and not packet.is_corrupt:
                waiting.append(packet)
                continue
            for each in waiting:
                yield from decode(each, not each.is_corrupt or (len(waiting) == 2 and packet.is_keyframe))
            waiting = [packet] if packet.is_corrupt else []
            if not waiting:
                yield from decode(packet, True)
    except av.FFmpegError as error:
        losses.stopped.append(f"reading stopped early ({error.strerror})")
    losses.packets += len(waiting) == 1
    for each in waiting if len(waiting) > 1 else ():
        yield from decode(each, not each.is_corrupt)
    yield from decode(None, True)


def skip_to(packets: Iterable[av.Packet], stamp: int, passed: list[int]) -> Iterator[av.Packet]:
    """From the last keyframe at or before `stamp` on. passed: gets the stamps of the frames before it."""
    held: list[av.Packet] | None = []
    for packet in packets:
        if packet.pts is not None and packet.pts < stamp and not packet.is_discard:
            passed.append(packet.pts)
        if held is None:
            yield packet
        elif packet.pts is not None and packet.pts > stamp:
            yield from (*held, packet)
            held = None
        elif packet.is_keyframe:
            held = [packet]
        else:
            held.append(packet)
    yield from held or ()


def timestamp(frame: Any, stream: av.VideoStream, demuxer: str) -> Fraction | None:
    # AVI stores only the order of decoding, so the presentation times of its B-frames come out shuffled.
    ticks = frame.dts if demuxer == "avi" else frame.pts
    if ticks is None or stream.time_base is None or demuxer in UNTIMED_DEMUXERS:
        return None
    return ticks * stream.time_base


class Clock:
    """Seconds from the first frame. They always rise, also where timestamps are missing or start again."""

    def __init__(self, step: float) -> None:
        self.time = -step
        self._step = step
        self._origin: Fraction | None = None

    def tick(self, stamp: Fraction | None) -> float:
        expected = self.time + self._step
        if stamp is None:
            self.time = expected
        elif self._origin is None or float(stamp - self._origin) < self.time - 4 * self._step:
            self._origin, self.time = stamp - Fraction(expected), expected
        else:  # a repeated or slightly early stamp must not shift the frames after it
            self.time = max(float(stamp - self._origin), self.time + 1e-4)
        return self.time
