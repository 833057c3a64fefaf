"""Turns decoded frames into the picture that a player shows."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from tubelet.frame import DecodedImage

Turn = tuple[int, ...]  # the signs of the display matrix's upper left 2x2, row by row
UPRIGHT = (1, 0, 0, 1)
BT601_TAGS = 2, 5, 6  # FFmpeg's numbers for untagged, BT.470BG and SMPTE 170M


class Display:
    """Upright RGB with square pixels, at the size and orientation of a video's first frame."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: SupportsFloat | None) -> None:
        self.coded_size = first.width, first.height
        self.size = max(1, round(first.width * float(pixel_aspect or 1))), first.height  # before turning
        self.turn = _turn(first)
        across = self.size[0] / first.width
        self.stretch = (across, 1.0) if self.turn[0] else (1.0, across)
        # Of `planes`: the video's own where H.264 can name it, so that most frames need no conversion.
        is_601 = first.colorspace in BT601_TAGS and not first.format.is_rgb
        self.matrix = Colorspace.ITU601 if is_601 else Colorspace.ITU709
        # One for each kind of output, since setting one up again costs more than a conversion.
        self._reformatters: dict[tuple[Any, ...], tuple[VideoReformatter, threading.Lock]] = {}
        self._regions: dict[tuple[int, int], Display] = {}  # by size

    def show(self, frame: av.VideoFrame) -> DecodedImage:
        return ShownImage(lambda: frame, frame, self)

    def show_later(self, decode: Callable[[], av.VideoFrame], like: av.VideoFrame) -> DecodedImage:
        return ShownImage(decode, like, self)

    def show_region(self, frame: av.VideoFrame) -> DecodedImage:
        """frame: a part of a shown picture, so upright already."""
        size = frame.width, frame.height
        if size not in self._regions:
            self._regions[size] = Display(frame, None)
        return self._regions[size].show(frame)

    def convert(self, frame: av.VideoFrame, size: tuple[int, int], format: str, method: str) -> av.VideoFrame:
        """size: width and height before turning. The colour matrix and range are the frame's own."""
        key = size, format, method
        reformatter, lock = self._reformatters.setdefault(key, (VideoReformatter(), threading.Lock()))
        hdr10 = frame.color_trc == ColorTrc.SMPTE2084  # grey and flat unless converted; HLG is not
        yuv = format == "yuv420p"
        own_matrix = self.matrix == Colorspace.ITU601 and frame.colorspace in BT601_TAGS
        own_range = frame.format.name == format and frame.color_range != ColorRange.JPEG
        with lock:
            return reformatter.reformat(
                frame,
                *size,
                format=format,
                interpolation=method,
                dst_colorspace=self.matrix if yuv and not own_matrix else None,
                dst_color_range=ColorRange.MPEG if yuv and not own_range else None,
                dst_color_trc=ColorTrc.BT709 if hdr10 else None,
                dst_color_primaries=ColorPrimaries.BT709 if hdr10 else None,
                threads=1,
            )


class ShownImage(DecodedImage):
    def __init__(self, decode: Callable[[], av.VideoFrame], like: av.VideoFrame, display: Display) -> None:
        self._decode, self._display, self._lock = decode, display, threading.Lock()
        self._decoded: av.VideoFrame | None = None
        self._rgb: NDArray[np.uint8] | None = None
        width, height = display.size if display.turn[0] else display.size[::-1]
        self.shape, self.matrix = (height, width, 3), display.matrix
        self.nbytes = like.width * like.height * like.format.padded_bits_per_pixel // 8

    @property
    def _frame(self) -> av.VideoFrame:
        self._decoded = self._decoded or self._decode()
        return self._decoded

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
            method = "BILINEAR" if antialias else "AREA"  # the sharpest that does not shift the picture
            scaled = self._display.convert(self._frame, (columns, rows), "gbrp", method)
        green, blue, red = (_turned(plane, turn) for plane in planes_of(scaled))
        return red, green, blue

    def planes(self) -> list[NDArray[np.uint8]]:
        """Y, U and V in 4:2:0, limited range and `matrix`. They may be the decoder's own: do not write."""
        with self._lock:
            frame = self._display.convert(self._frame, self._display.size, "yuv420p", "BILINEAR")
        return [_turned(plane, self._display.turn) for plane in planes_of(frame)]

    def region(self, x0: int, y0: int, x1: int, y1: int) -> DecodedImage:
        return _Region(self, self._display, (x0, y0, x1, y1))

    def __reduce__(self) -> tuple[Any, ...]:
        """PyAV's frames cannot be copied or pickled, so a copy is the RGB array."""
        return np.array, (self.rgb(),)


class _Region(DecodedImage):
    """It is cut from the planes when it is first read, which most frames never are."""

    def __init__(self, whole: ShownImage, display: Display, corners: tuple[int, int, int, int]) -> None:
        x0, y0, x1, y1 = corners
        self._whole, self._display, self._origin = whole, display, (x0, y0)
        self.shape, self.nbytes, self.part_of = (y1 - y0, x1 - x0, 3), whole.nbytes, whole.shape[:2]
        self._image: DecodedImage | None = None

    def rgb(self) -> NDArray[np.uint8]:
        return self._cut().rgb()

    def scaled(self, height: int, width: int, antialias: bool) -> Sequence[NDArray[np.uint8]]:
        return self._cut().scaled(height, width, antialias)

    def _cut(self) -> DecodedImage:
        if self._image is None:
            frame, (x, y) = av.VideoFrame(self.shape[1], self.shape[0], "yuv420p"), self._origin
            frame.colorspace, frame.color_range = self._display.matrix, ColorRange.MPEG
            for own, plane, step in zip(planes_of(frame), self._whole.planes(), (1, 2, 2), strict=True):
                own[:] = plane[y // step :, x // step :][: own.shape[0], : own.shape[1]]
            self._image = self._display.show_region(frame)
        return self._image


def planes_of(frame: av.VideoFrame) -> list[NDArray[np.uint8]]:
    """Views of a frame whose planes have one byte a pixel."""
    return [
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1))
        for plane in frame.planes
    ]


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
