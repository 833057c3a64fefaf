"""A local video file, read through FFmpeg."""

import contextlib
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from tubelet.errors import TubeletError
from tubelet.media.containers import find_fault
from tubelet.media.display import Display
from tubelet.media.source import DEFAULT_FRAME_RATE, MAX_SIDE, DamagedVideoError, Picture, Source, check_size

# Only formats that hold their own frames: a playlist would have FFmpeg open other files and addresses.
# The audio formats are here so that the error can say what the file is.
DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,live_flv,asf,ogg,mxf,nut,ivf,dv,rm,wtv,dhav,gif,apng,"
    "h264,hevc,vvc,m4v,obu,av1,mjpeg,mpjpeg,jpeg_pipe,yuv4mpegpipe,wav,mp3,flac,aac"
)
UNTIMED_DEMUXERS = ("h264", "hevc", "vvc")
DECODER_THREADS = min(8, max(1, (os.cpu_count() or 1) // 2))


class VideoFile(Source):
    def __init__(self, path: Path) -> None:
        self.name, self.files, self._path = str(path), [path], path
        with self._open() as container:
            stream = self._video_stream(container)
            self.frame_rate = float(stream.guessed_rate or stream.average_rate or DEFAULT_FRAME_RATE)
            seconds = (container.duration or 0) / av.time_base
            self.length = stream.frames or round(seconds * self.frame_rate) or None
        with contextlib.closing(self.pictures()) as pictures:
            self.height, self.width = next(pictures).image.shape[:2]

    def pictures(self) -> Generator[Picture, None, None]:
        losses, clock, display, count = _Losses(), _Clock(1 / self.frame_rate), None, 0
        self.resized = 0
        with self._open() as container:
            stream, demuxer = self._video_stream(container), container.format.name
            for frame in _decode(container, stream, losses):
                check_size(self.name, frame.width, frame.height)
                if display is None:
                    display = Display(frame, stream.sample_aspect_ratio)
                    check_size(self.name, *display.size)
                self.resized += (frame.width, frame.height) != display.coded_size
                time = clock.tick(_timestamp(frame, stream, demuxer))
                if frame.is_corrupt:
                    losses.patched += 1
                losses.seen(time)
                yield Picture(display.show(frame), time, count)
                count += 1
        faults = "; ".join(filter(None, [find_fault(self._path, demuxer), *losses.clauses()]))
        if not count:
            raise TubeletError(f"{self.name}: no frame can be decoded ({faults or 'it holds none'})")
        if faults:
            promise = f" of about {self.length}" if self.length and self.length > count else ""
            raise DamagedVideoError(
                f"{self.name}: {faults}; kept {count} frames{promise}, the last at {clock.time:.2f} s"
            )

    def _open(self) -> InputContainer:
        try:
            return av.open(
                f"file:{self._path}",  # or a name with a colon is taken for an address
                container_options={"format_whitelist": DEMUXERS, "protocol_whitelist": "file"},
                options={"max_pixels": str(MAX_SIDE**2)},
                metadata_errors="replace",
            )
        except PermissionError as error:
            raise TubeletError(f"{self.name}: cannot be read ({error.strerror})") from None
        except av.FFmpegError:
            with self._path.open("rb") as file:
                is_mp4 = file.read(8)[4:] == b"ftyp"
            if is_mp4:
                raise TubeletError(
                    f"{self.name}: an MP4 whose index is missing or damaged, so no frame can be found; "
                    "finish the recording or copy the file again"
                ) from None
            raise TubeletError(
                f"{self.name}: not a video file; give one such as MP4, MOV, MKV or AVI, or a folder of images"
            ) from None

    def _video_stream(self, container: InputContainer) -> av.VideoStream:
        streams = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
        if not streams:
            detail = " (it holds only audio)" if container.streams.audio else ""
            raise TubeletError(f"{self.name}: no video stream{detail}")
        best = container.streams.best("video")
        stream = next((s for s in streams if s is best), streams[0])
        if stream.codec_context is None:
            raise TubeletError(f"{self.name}: FFmpeg has no decoder for its video; convert it to H.264")
        check_size(self.name, stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.options = {"max_pixels": str(MAX_SIDE**2)}
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = DECODER_THREADS
        return stream


@dataclass
class _Losses:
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


def _decode(container: InputContainer, stream: av.VideoStream, losses: _Losses) -> Iterator[av.VideoFrame]:
    def decode(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            losses.packets += 1
            return []
        losses.packets += packet is not None and packet.is_corrupt
        return frames

    # An incomplete packet waits for the next. As the last one it is left out: a threaded decoder would fail
    # on it while draining, and drop good frames with it.
    waiting = None
    try:
        for packet in container.demux(stream):
            if not packet.size:
                continue
            if waiting is not None:
                yield from decode(waiting)
            waiting = packet if packet.is_corrupt else None
            if waiting is None:
                yield from decode(packet)
    except av.FFmpegError as error:
        losses.stopped.append(f"reading stopped early ({error.strerror})")
    losses.packets += waiting is not None
    yield from decode(None)


def _timestamp(frame: av.VideoFrame, stream: av.VideoStream, demuxer: str) -> Fraction | None:
    # AVI stores only the order of decoding, so the presentation times of its B-frames come out shuffled.
    ticks = frame.dts if demuxer == "avi" else frame.pts
    if ticks is None or stream.time_base is None or demuxer in UNTIMED_DEMUXERS:
        return None
    return ticks * stream.time_base


class _Clock:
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
