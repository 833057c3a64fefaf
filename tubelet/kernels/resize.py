"""Launcher of the kernel that resizes and normalises frames."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import Canvas, frame_size
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.launching import Launch, Queue

MOST_FRAMES = 32
THREADS = 256
_FRAME = struct.Struct("Q3q6i")


class Resize:
    """Stands in for `tubelet.models.resize.Resize`, and reads each frame where it lies."""

    def __init__(self, format: PixelFormat, **settings: Any) -> None:
        self.format, self.canvas = format, Canvas(**settings)
        self._channels = (3,) if format in ("rgb", "bgr") else ()
        canvas = self.canvas
        self._placement = lru_cache(64)(canvas.placement)
        colours = *canvas.gain, *canvas.bias, *canvas.padding
        self._settings = struct.pack("9f2i4x", *colours, canvas.bgr, bool(canvas.antialias))

    def __call__(self, queue: Queue, image: DeviceArray) -> tuple[DeviceArray, ...]:
        """image: a contiguous batch of frames."""
        batch, shape = image.shape[0], image.shape[1:]
        step = image.nbytes // max(batch, 1)
        frames = [DeviceArray(image.address + i * step, shape, image.dtype, image) for i in range(batch)]
        outputs = tuple(queue.empty((batch, *each), np.float32) for each in self.output_shapes(shape))
        self.fill(queue, frames, *outputs)
        return outputs

    def output_shape(self, frame: tuple[int, ...]) -> tuple[int, int, int]:
        """Of one frame's pixels."""
        return 3, *self._placement(*frame_size(frame, self.format)).canvas

    def output_shapes(self, frame: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        """Of all of one frame's outputs, which are float32: a letterbox gives the picture's corners too."""
        return (self.output_shape(frame), (4,)) if self.canvas.place else (self.output_shape(frame),)

    def fill(
        self,
        queue: Queue,
        frames: Sequence[DeviceArray],
        pixels: DeviceArray,
        corners: DeviceArray | None = None,
    ) -> None:
        """Write frames of any sizes and strides into the first entries of pixels (B, 3, h, w) and corners."""
        height, width = pixels.shape[2:]
        for first in range(0, len(frames), MOST_FRAMES):
            some = frames[first : first + MOST_FRAMES]
            addresses = (
                pixels.address + first * 12 * height * width,
                corners.address + first * 16 if corners else 0,
            )
            table = b"".join(map(self._describe, some))
            arguments = struct.pack("2Q2i", *addresses, height, width) + self._settings
            arguments += table.ljust(MOST_FRAMES * _FRAME.size, b"\0")
            blocks = (-(-height * width // THREADS), len(some))
            queue.launch(Launch("resize", f"resize_{self.format}", blocks, THREADS, arguments))

    def _describe(self, frame: DeviceArray) -> bytes:
        shape = frame.shape
        sound = frame.dtype == np.uint8 and len(shape) >= 2 and shape[2:] == self._channels and all(shape)
        if not sound or (self.format == "nv12" and (shape[0] % 3 or shape[1] % 2)):
            raise ValueError(f"{frame} is not a frame in {self.format}")
        depth = 3 if self._channels else 1
        row, column, channel = (*(frame.strides or (shape[1] * depth, depth, 1)), 0)[:3]
        size = frame_size(shape, self.format)
        _, picture, top, left = self._placement(*size)
        return _FRAME.pack(frame.address, row, column, channel, *size, *picture, top, left)
