"""A video with an end, read through FFmpeg: a local file, a pipe or a download. No frame is dropped."""

import contextlib
import io
import itertools
import math
import weakref
from abc import abstractmethod
from collections.abc import Generator, Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from tubelet.errors import TubeletError
from tubelet.media.addresses import Address
from tubelet.media.decoding import (
    Clock,
    Losses,
    decode_packets,
    nominal_rate,
    open_container,
    skip_to,
    timestamp,
    video_stream,
)
from tubelet.media.deferring import Deferred, Deferrer, can_defer
from tubelet.media.display import Display
from tubelet.media.faults import WatchedPipe, find_fault
from tubelet.media.source import DamagedVideoError, Picture, Source, check_size


class _Video(Source):
    _display: Display | None = None  # kept between readings: for HDR its colour tables take seconds to make
    _first_stamp: Fraction | None = None

    def _decode(self, container: InputContainer) -> Generator[Picture, None, None]:
        """Reads `container` to its end, and closes it."""
        losses, count, given, cut = Losses(), 0, 0, False
        self.resized = 0
        with container:
            stream, demuxer = video_stream(self.name, container), container.format.name
            self.frame_rate = nominal_rate(stream)
            seconds = (container.duration or 0) / av.time_base
            self.length = stream.frames or round(seconds * self.frame_rate) or None
            clock, packets = Clock(1 / self.frame_rate), container.demux(stream)
            passed: list[int] = []
            if skipping := self.start > 0 and self._first_stamp is not None and _one_packet_a_frame(stream):
                assert self._first_stamp is not None and stream.time_base
                clock.tick(self._first_stamp)
                first = math.ceil((self._first_stamp + self.start) / stream.time_base)
                packets = skip_to(packets, first, passed)
            frames: Iterable[tuple[av.VideoFrame | Deferred, bool]]
            if self.defers and can_defer(stream):
                frames = Deferrer(stream, losses).frames(packets)
            else:
                frames = zip(decode_packets(packets, stream, losses), itertools.repeat(False))
            run = 0
            for each, unreferenced in frames:
                if not isinstance(each, Deferred):  # the first never is
                    frame = each
                check_size(self.name, frame.width, frame.height)
                stamp = timestamp(each, stream, demuxer)
                if self._display is None:
                    self._display, self._first_stamp = Display(frame, stream.sample_aspect_ratio), stamp
                    check_size(self.name, *self._display.size)
                    self.stretch = self._display.stretch
                time = clock.tick(stamp)
                if time < self.start:
                    count, losses.packets = count + 1, 0
                    continue
                if not given:
                    count = len(passed) if skipping else count
                    self.first_index, self.first_time = count, time
                self.known_length = count + 1
                if cut := time >= self.end:
                    break
                self.resized += (frame.width, frame.height) != self._display.coded_size
                if isinstance(each, Deferred):
                    image = self._display.show_later(each.decode, frame)
                else:
                    image = self._display.show(frame)
                    losses.patched += frame.is_corrupt
                losses.seen(time)
                image.unreferenced, image.after_unreferenced = unreferenced, run
                run = (run + 1) * unreferenced
                yield Picture(image, time, count)
                count, given = (
                    count + 1,
                    given + (time >= self.start),
                )  # a pipe's first frame precedes `select`
        fault = None if cut else self._fault(demuxer, clock.time if count else None)
        faults = "; ".join(filter(None, [fault, *losses.clauses()]))
        if not (count or cut):
            raise TubeletError(f"{self.name}: no frame can be decoded ({faults or 'it holds none'})")
        if not given:
            raise self.nothing_selected(clock.time)
        if faults:
            promise = f" of about {self.length}" if self.length and self.length > count == given else ""
            raise DamagedVideoError(
                f"{self.name}: {faults}; kept {given} frames{promise}, the last at {clock.time:.2f} s"
            )

    @abstractmethod
    def _fault(self, demuxer: str, last_time: float | None) -> str | None:
        """What is wrong besides the decoder's own signs, as a clause."""


class VideoFile(_Video):
    def __init__(self, path: Path) -> None:
        self.name, self.files, self._path = str(path), [path], path
        with contextlib.closing(self.pictures()) as pictures:
            self.height, self.width = next(pictures).pixels.shape[:2]
        self.sound = path, float(self._first_stamp or 0)

    def pictures(self) -> Generator[Picture, None, None]:
        yield from self._decode(self._open())

    def _fault(self, demuxer: str, last_time: float | None) -> str | None:
        return find_fault(self._path, demuxer)

    def _open(self) -> InputContainer:
        try:
            return open_container(f"file:{self._path}", "file")  # or a name with a colon is an address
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


class _PassingVideo(_Video):
    """It can be read only once."""

    def __init__(self, name: str, container: InputContainer) -> None:
        self.name, self.files = name, []
        self._rest = self._decode(container)
        self._first = [next(self._rest)]
        self.height, self.width = self._first[0].pixels.shape[:2]

    def pictures(self) -> Generator[Picture, None, None]:
        if not self._first:
            raise TubeletError(f"{self.name}: has been read already; open it again")
        with contextlib.closing(self._rest):
            pictures = itertools.chain([self._first.pop()], self._rest)
            yield from (picture for picture in pictures if picture.time >= self.start)

    def _fault(self, demuxer: str, last_time: float | None) -> str | None:
        unreadable = last_time is None and "mp4" in demuxer
        return "an MP4 with its index at the end must be read as a file" if unreadable else None


class PipedVideo(_PassingVideo):
    def __init__(self, address: Address, file: str | int) -> None:
        """file: the pipe's path, or its descriptor."""
        self._pipe = WatchedPipe(io.FileIO(file, closefd=isinstance(file, str)))
        weakref.finalize(self, self._pipe.close)
        container = address.connect(self._pipe)
        self._pipe.watch(container.format.name)
        super().__init__(address.name, container)

    def stop(self) -> None:
        self._pipe.stopped = True

    def pictures(self) -> Generator[Picture, None, None]:
        try:
            yield from super().pictures()
        except DamagedVideoError:
            if not self._pipe.stopped:  # or the cut is our own
                raise
        finally:
            self._pipe.close()

    def _fault(self, demuxer: str, last_time: float | None) -> str | None:
        return super()._fault(demuxer, last_time) or self._pipe.fault()


class Download(_PassingVideo):
    def __init__(self, name: str, container: InputContainer) -> None:
        slack = 3.0 if container.streams.audio else 0.5  # sound may go on for longer than the picture
        self._least_time = ((container.duration or 0) - (container.start_time or 0)) / av.time_base - slack
        super().__init__(name, container)

    def _fault(self, demuxer: str, last_time: float | None) -> str | None:
        if "matroska" in demuxer and (last_time or 0) + 1 / self.frame_rate < self._least_time:
            return "it ends sooner than its header says"  # its demuxer gives no other sign
        return super()._fault(demuxer, last_time)


def _one_packet_a_frame(stream: av.VideoStream) -> bool:
    """Whether frames can be counted and timed without being decoded."""
    demuxer = stream.container.format.name.split(",")[0]
    return demuxer in ("mov", "matroska") and stream.codec_context.name != "vp8"
