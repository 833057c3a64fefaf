"""Writes the drawn frames as H.264 that a browser plays."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from tubelet.analytics.counting import Counter
from tubelet.frame import Frame
from tubelet.media.drawing import Painter
from tubelet.media.source import Source

TIME_BASE = Fraction(1, 90_000)


class DrawnVideoWriter:
    def __init__(self, path: Path, source: Source, counter: Counter | None = None) -> None:
        self._painter = Painter(source.width, source.height, counter)
        self._reformatter = VideoReformatter()
        self._padding = (0, source.height % 2), (0, source.width % 2), (0, 0)  # 4:2:0 needs even sides
        self._pts = -1
        self._container = av.open(f"file:{path}", "w", "mp4", container_options={"movflags": "+faststart"})
        rate = Fraction(min(source.frame_rate, 240)).limit_denominator(1001)
        self._duration = round(1 / (rate * TIME_BASE))
        # Without B-frames a variable frame rate keeps its true length, and fewer frames wait in the encoder.
        options = {"preset": "veryfast", "crf": "22", "bf": "0"}
        self._stream = self._container.add_stream("libx264", rate, options, time_base=TIME_BASE)
        assert isinstance(self._stream, av.VideoStream)
        self._codec = codec = self._stream.codec_context
        codec.width, codec.height = source.width + source.width % 2, source.height + source.height % 2
        codec.pix_fmt, codec.thread_type, codec.time_base = "yuv420p", "AUTO", TIME_BASE
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._container.start_encoding()

    def write(self, frame: Frame) -> None:
        image = self._painter.paint(frame)
        if image.shape[:2] != (self._codec.height, self._codec.width):
            image = np.pad(image, self._padding, "edge")
        picture = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(image, "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        self._pts = max(self._pts + 1, round(frame.time / TIME_BASE))
        picture.pts, picture.time_base = self._pts, TIME_BASE
        self._encode(picture)

    def close(self) -> None:
        with self._container:
            self._encode(None)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._codec.encode(picture):
            packet.stream = self._stream
            packet.duration = self._duration  # counts only for the last frame
            self._container.mux(packet)
