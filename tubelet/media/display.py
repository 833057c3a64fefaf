"""Turns decoded frames into the picture that a player shows."""

import threading
from collections.abc import Sequence
from typing import Any, SupportsFloat

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from tubelet.frame import DecodedImage

Turn = tuple[int, ...]  # the signs of the display matrix's upper left 2x2, row by row
UPRIGHT = (1, 0, 0, 1)


class Display:
    """Upright RGB with square pixels, at the size and orientation of a video's first frame."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: SupportsFloat | None) -> None:
        self.coded_size = first.width, first.height
        self.size = max(1, round(first.width * float(pixel_aspect or 1))), first.height  # before turning
        self.turn = _turn(first)
        # One for each kind of output, since setting one up again costs more than a conversion.
        self._reformatters: dict[tuple[Any, ...], tuple[VideoReformatter, threading.Lock]] = {}

    def show(self, frame: av.VideoFrame) -> DecodedImage:
        return _Shown(frame, self)

    def convert(self, frame: av.VideoFrame, size: tuple[int, int], format: str, method: str) -> av.VideoFrame:
        """size: width and height before turning. The colour matrix and range are the frame's own."""
        key = size, format, method
        reformatter, lock = self._reformatters.setdefault(key, (VideoReformatter(), threading.Lock()))
        hdr10 = frame.color_trc == ColorTrc.SMPTE2084  # grey and flat unless converted; HLG is not
        with lock:
            return reformatter.reformat(
                frame,
                *size,
                format=format,
                interpolation=method,
                dst_color_trc=ColorTrc.BT709 if hdr10 else None,
                dst_color_primaries=ColorPrimaries.BT709 if hdr10 else None,
                threads=1,
            )


class _Shown(DecodedImage):
    def __init__(self, frame: av.VideoFrame, display: Display) -> None:
        self._frame, self._display, self._lock = frame, display, threading.Lock()
        self._rgb: NDArray[np.uint8] | None = None
        width, height = display.size if display.turn[0] else display.size[::-1]
        self.shape = height, width, 3
        self.nbytes = frame.width * frame.height * frame.format.padded_bits_per_pixel // 8

    def rgb(self) -> NDArray[np.uint8]:
        with self._lock:  # PyAV changes a frame's tags while it converts it
            if self._rgb is None:
                rgb = self._display.convert(self._frame, self._display.size, "rgb24", "BILINEAR")
                image = np.ascontiguousarray(_turned(rgb.to_ndarray(), self._display.turn), np.uint8)
                self._rgb = (
                    image.copy() if rgb is self._frame else image
                )  # the decoder may still need its own
            return self._rgb

    def scaled(self, height: int, width: int, antialias: bool) -> Sequence[NDArray[np.uint8]]:
        turn = self._display.turn
        columns, rows = (width, height) if turn[0] else (height, width)
        with self._lock:
            method = "BILINEAR" if antialias else "FAST_BILINEAR"
            planes = self._display.convert(self._frame, (columns, rows), "gbrp", method).planes
        green, blue, red = (
            _turned(np.ndarray((rows, columns), np.uint8, memoryview(plane), 0, (plane.line_size, 1)), turn)
            for plane in planes
        )
        return red, green, blue

    def __reduce__(self) -> tuple[Any, ...]:
        """PyAV's frames cannot be copied or pickled, so a copy is the RGB array."""
        return np.array, (self.rgb(),)


def _turn(frame: av.VideoFrame) -> Turn:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return UPRIGHT
    matrix = np.frombuffer(bytes(side_data), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.sign(np.where(abs(matrix) > abs(matrix).max() / 2, matrix, 0)).astype(int).tolist()
    return (a, b, c, d) if (a and d and not (b or c)) or (b and c and not (a or d)) else UPRIGHT


def _turned(image: NDArray[Any], turn: Turn) -> NDArray[np.uint8]:
    a, b, c, d = turn
    return image[::d, ::a] if a else image.swapaxes(0, 1)[::b, ::c]
