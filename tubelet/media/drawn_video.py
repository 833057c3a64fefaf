"""Writes the drawn frames as a video."""

import functools
from pathlib import Path

from tubelet.analytics.counting import Counter
from tubelet.frame import Frame
from tubelet.media.drawing import Painter
from tubelet.media.encoding import Encoder
from tubelet.media.source import Source

# A third of the time of `veryfast`. It has no B-frames, so a variable frame rate keeps its true length.
ENCODER = {"preset": "ultrafast", "crf": "25", "x264-params": "deblock=0,0"}


class DrawnVideoWriter:
    def __init__(self, path: Path, source: Source, counter: Counter | None = None) -> None:
        size, options = (
            (source.width, source.height),
            ENCODER | ({"tune": "zerolatency"} if source.live else {}),
        )
        self._painter = Painter(*size, counter)
        self._encoder = Encoder(path, size, source.frame_rate, options, grows=source.live, sound=source.sound)

    def write(self, frame: Frame) -> None:
        pixels = vars(frame)["_image"]  # `frame.image` would convert it
        self._encoder.write(pixels, frame.time, functools.partial(self._painter.draw, frame))

    def close(self) -> None:
        self._encoder.close()
