"""Writes pictures as H.264 that a browser plays."""

import contextlib
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from tubelet.media.canvas import Canvas
from tubelet.media.display import ShownImage, planes_of
from tubelet.media.growing import SYNC_SECONDS, GrowingFile
from tubelet.media.sound import SoundTrack

TIME_BASE = Fraction(1, 90_000)
LONGEST_FRAME = 6 * 3600  # seconds; MP4 cannot show one for much longer, so a camera's gap is cut to this
# Nothing is written before the first fragment, and no index grows in memory.
FRAGMENTS = {
    "movflags": "+empty_moov+delay_moov+default_base_moof+skip_trailer",
    "frag_duration": str(round(1e6 * SYNC_SECONDS)),
    "flush_packets": "1",
}
LUMA_WEIGHTS = {Colorspace.ITU601: (0.299, 0.587, 0.114), Colorspace.ITU709: (0.2126, 0.7152, 0.0722)}
SMPTE_170M = 6  # FFmpeg's number for BT.601, as a stream's tag


class Encoder:
    def __init__(
        self,
        path: Path,
        size: tuple[int, int],
        frame_rate: float,
        options: dict[str, str],
        *,
        grows: bool = False,
        sound: tuple[Path, float] | None = None,
    ) -> None:
        """size: to which pictures are scaled; options: x264's; sound: as a `Source` has it."""
        self._reformatter = VideoReformatter()
        self._pts, self._began = -1, 0.0
        self._file = GrowingFile(path) if grows else None
        if self._file:  # in fragments, which play without the index that a kill would leave unwritten
            self._container = av.open(self._file, "w", "mp4", container_options=FRAGMENTS)
        else:
            path.touch()  # or a folder that cannot be written would be found out only at the first frame
            self._container = av.open(
                f"file:{path}", "w", "mp4", container_options={"movflags": "+faststart"}
            )
        rate = Fraction(min(frame_rate, 240)).limit_denominator(1001) or Fraction(1, 1001)
        self._duration = round(1 / (rate * TIME_BASE))
        self._stream = self._container.add_stream("libx264", rate, options, time_base=TIME_BASE)
        assert isinstance(self._stream, av.VideoStream)
        self._codec = codec = self._stream.codec_context
        codec.width, codec.height = _even(*size)
        codec.pix_fmt, codec.thread_type, codec.time_base = "yuv420p", "AUTO", TIME_BASE
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        codec.color_range = ColorRange.MPEG
        self._sound = SoundTrack(sound[0], self._container) if sound else None
        self._sound_clock = sound[1] if sound else 0.0

    def write(
        self,
        pixels: ShownImage | NDArray[np.uint8],
        time: float,
        draw: Callable[[Canvas], None] | None = None,
    ) -> None:
        """The video starts with the first picture, whatever its time."""
        if self._pts < 0:
            self._start(time, pixels.matrix if isinstance(pixels, ShownImage) else Colorspace.ITU709)
        picture = av.VideoFrame(*_even(pixels.shape[1], pixels.shape[0]), "yuv420p")
        for plane, given in zip(planes_of(picture), self._planes(pixels), strict=True):
            rows, columns = given.shape
            plane[:rows, :columns] = given
            plane[rows:], plane[:, columns:] = plane[rows - 1], plane[:, columns - 1 : columns]
        if draw:
            draw(Canvas.on_planes(picture, LUMA_WEIGHTS[self._matrix]))
        self._began += max(0, time - self._began - self._pts * TIME_BASE - LONGEST_FRAME)
        self._pts = max(self._pts + 1, round((time - self._began) / TIME_BASE))
        picture.pts, picture.time_base = self._pts, TIME_BASE
        self._encode(picture)

    def close(self) -> None:
        with self._file or contextlib.nullcontext():
            with (
                self._container,
                contextlib.closing(self._sound) if self._sound else contextlib.nullcontext(),
            ):
                if self._pts >= 0:
                    self._encode(None)
            self._commit()

    def _start(self, time: float, matrix: Colorspace) -> None:
        self._matrix, self._began = matrix, time
        self._codec.colorspace = SMPTE_170M if matrix == Colorspace.ITU601 else matrix
        self._container.start_encoding()
        if self._sound:
            self._sound.start_at(self._sound_clock + time)

    def _planes(self, pixels: ShownImage | NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
        if isinstance(pixels, ShownImage):
            return pixels.planes()
        rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24")
        colours = {"dst_colorspace": self._matrix, "dst_color_range": ColorRange.MPEG}
        return planes_of(self._reformatter.reformat(rgb, format="yuv420p", threads=1, **colours))

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._codec.encode(picture):
            packet.stream = self._stream
            packet.duration = self._duration  # counts only for the last frame
            end = float(((packet.pts or 0) + self._duration) * TIME_BASE)
            self._container.mux(packet)
            if self._sound:
                self._sound.advance(end)
        self._commit()

    def _commit(self) -> None:
        if self._file and self._file.pending:
            self._file.commit()


def _even(width: int, height: int) -> tuple[int, int]:
    """As 4:2:0 needs them."""
    return width + width % 2, height + height % 2
