"""A source that does not wait: it is read on a thread of its own, and reconnected when it fails."""

import logging
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction

import av
from av.container import InputContainer

from tubelet.errors import TubeletError
from tubelet.media.addresses import Address
from tubelet.media.decoding import (
    UNTIMED_DEMUXERS,
    Clock,
    Losses,
    decode_packets,
    nominal_rate,
    timestamp,
    video_stream,
)
from tubelet.media.display import Display
from tubelet.media.source import DEFAULT_FRAME_RATE, Picture, Source, check_size

FIRST_RETRY, LONGEST_RETRY = 0.25, 10.0  # seconds between attempts, doubling
QUEUE_BYTES = 200_000_000
BEHIND = 2.0  # seconds for which every packet was already waiting, so that decoding must be too slow
GAP = 2.0  # seconds of silence that count as a gap, unless the camera is always that slow
POLL = 0.1  # seconds; `stop` only sets a flag, since a signal handler may call it

logger = logging.getLogger(__name__)


class Camera(Source):
    """Gives the frames that have waited at most `patience` seconds, or else the newest. Counts the rest."""

    live = True

    def __init__(self, address: Address, container: InputContainer) -> None:
        self.name, self.files, self.length = address.name, [], None
        # The thread holds no reference to self, so that dropping a camera disconnects it.
        self._feed = feed = _Feed(address, container)
        weakref.finalize(self, feed.stop)
        if not feed.wait():
            raise TubeletError(f"{self.name}: connected, but no frame could be decoded; check the camera")
        self.height, self.width = feed.queue[0][1].pixels.shape[:2]
        self.frame_rate = feed.frame_rate

    def stop(self) -> None:
        self._feed.stop()

    def pictures(self) -> Generator[Picture, None, None]:
        feed, first, last, step = self._feed, None, None, 1 / self.frame_rate
        try:
            while feed.wait():
                picture = feed.take(self.patience if last else 0)
                first, last = first or picture, last or replace(picture, index=picture.index - 1)
                dropped, gap = picture.index - last.index - 1, picture.gap - last.gap  # both are running sums
                silence = picture.time - last.time - gap
                if not dropped and silence > max(GAP, 10 * step):
                    gap += silence
                step, last = silence if silence > 1e-3 else step, picture
                if gap:
                    logger.warning("%s: frames again, after a gap of %.1f s", self.name, gap)
                self.dropped, self.resized = self.dropped + dropped, feed.resized
                self.gaps, self.gap_seconds = self.gaps + (gap > 0), self.gap_seconds + gap
                yield replace(
                    picture,
                    time=picture.time - first.time,
                    index=picture.index - first.index,
                    dropped=dropped,
                    gap=gap,
                )
        finally:
            feed.stop()


class _Feed:
    """The reading thread. Its pictures' `gap` is the sum of all gaps so far, so that dropping loses none."""

    def __init__(self, address: Address, container: InputContainer) -> None:
        self.queue: deque[tuple[float, Picture]] = deque()  # by time of arrival
        self.frame_rate, self.resized = DEFAULT_FRAME_RATE, 0
        self._address, self._changed = address, threading.Condition()
        self._stopped = self._ended = False
        self._error: BaseException | None = None
        self._display: Display | None = None
        self._count, self._time, self._gaps, self._arrival = 0, 0.0, 0.0, 0.0
        self._received = 0.0  # when the last packet came
        threading.Thread(target=self._run, args=(container,), name="tubelet-camera", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def wait(self) -> bool:
        """Whether there is a picture to take; False at the end."""
        with self._changed:
            while not (self.queue or self._ended or self._stopped):
                self._changed.wait(POLL)
            if self._error and not self.queue:
                raise self._error
            return bool(self.queue) and not self._stopped

    def take(self, patience: float) -> Picture:
        with self._changed:
            while len(self.queue) > 1 and self.queue[0][0] < time.monotonic() - patience:
                self.queue.popleft()
            return self.queue.popleft()[1]

    def _run(self, container: InputContainer) -> None:
        try:
            self._read(container)
            delay = FIRST_RETRY
            while self._display and self._address.timeout and not self._stopped:
                if delay == FIRST_RETRY:
                    logger.warning("%s: the stream stopped; reconnecting", self._address.name)
                count, until = self._count, time.monotonic() + delay
                while time.monotonic() < until and not self._stopped:
                    time.sleep(POLL)
                try:
                    if not self._stopped:
                        self._read(self._address.connect())
                except TubeletError as error:
                    logger.log(logging.WARNING if delay >= LONGEST_RETRY else logging.INFO, "%s", error)
                delay = FIRST_RETRY if self._count > count else min(2 * delay, LONGEST_RETRY)
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self, container: InputContainer) -> None:
        """One connection, to its end."""
        name, start, began = self._address.name, None, 0.0
        with container:
            stream, demuxer = video_stream(name, container, live=True), container.format.name
            stream.codec_context.thread_type = "SLICE"  # frame threads would each hold a frame back
            self.frame_rate = nominal_rate(stream)
            clock = Clock(1 / self.frame_rate)
            timed = demuxer not in (*UNTIMED_DEMUXERS, "mpjpeg", "mjpeg", "jpeg_pipe")
            for frame in decode_packets(self._keep_up(container.demux(stream)), stream, Losses()):
                now = self._received  # not the present: a decoder gives its last frames after the silence
                wall_time = time.time() - (time.monotonic() - now)
                check_size(name, frame.width, frame.height)
                if start is None:
                    gap = now - self._arrival if self._display else 0.0
                    start, began, self._gaps = self._time + gap, now, self._gaps + gap
                if self._display is None:
                    self._display = Display(frame, stream.sample_aspect_ratio)
                    check_size(name, *self._display.size)
                self.resized += (frame.width, frame.height) != self._display.coded_size
                stamp = timestamp(frame, stream, demuxer) if timed else Fraction(now - began)
                self._time, self._arrival = start + clock.tick(stamp), now
                image = self._display.show(frame)
                with self._changed:
                    if len(self.queue) > max(1, QUEUE_BYTES // image.nbytes):
                        self.queue.popleft()
                    self.queue.append(
                        (now, Picture(image, self._time, self._count, wall_time, gap=self._gaps))
                    )
                    self._changed.notify_all()
                self._count += 1

    def _keep_up(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Where even decoding is too slow, skip what has piled up, and then to the next full picture."""
        skipping, began = False, time.monotonic()
        asked, idle, timeout = began, began, self._address.timeout or math.inf
        for packet in packets:
            now = time.monotonic()
            if self._stopped or (self._arrival < began and now - began > 3 * timeout):
                return  # packets that never decode are no better than silence
            if now - asked >= timeout:
                return  # FFmpeg gives the packet that its parser held, and would then wait as long again
            self._received = now
            if now - asked > 0.002:
                idle = now
            behind = now - idle > BEHIND
            skipping = behind or (skipping and not packet.is_keyframe)
            if skipping:
                self._count += 1
            else:
                yield packet
            asked = time.monotonic()
