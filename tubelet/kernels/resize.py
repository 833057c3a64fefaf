"""Launcher of the kernel that resizes and normalises frames."""

import struct
from collections.abc import Sequence

import numpy as np

from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import fitted_size, frame_size
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.launching import Launch, Queue

MOST_FRAMES = 32
THREADS = 256
_FRAME = struct.Struct("Q3q2i")


class Resize:
    """Stands in for `tubelet.models.resize.Resize`, and reads each frame where it lies."""

    def __init__(
        self,
        format: PixelFormat,
        *,
        size: Sequence[int] | None = None,
        short: int | None = None,
        long: int | None = None,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        self.format, self.size, self.short, self.long = format, size, short, long
        self._channels = (3,) if format in ("rgb", "bgr") else ()
        gain, bias = [1 / (255 * s) for s in std], [-m / s for m, s in zip(mean, std, strict=True)]
        self._normalisation = struct.pack("6f", *gain, *bias)

    def __call__(self, queue: Queue, image: DeviceArray) -> tuple[DeviceArray]:
        """image: a contiguous batch of frames."""
        batch, shape = image.shape[0], image.shape[1:]
        step = image.nbytes // max(batch, 1)
        frames = [DeviceArray(image.address + i * step, shape, image.dtype, image) for i in range(batch)]
        pixels = queue.empty((batch, *self.output_shape(shape)), np.float32)
        self.fill(queue, frames, pixels)
        return (pixels,)

    def output_shape(self, frame: tuple[int, ...]) -> tuple[int, int, int]:
        height, width = self.size or fitted_size(*frame_size(frame, self.format), self.short, self.long)
        return 3, height, width

    def fill(self, queue: Queue, frames: Sequence[DeviceArray], pixels: DeviceArray) -> None:
        """Write frames, of any sizes and strides, into the first entries of pixels: (B, 3, h, w)."""
        height, width = pixels.shape[2:]
        for first in range(0, len(frames), MOST_FRAMES):
            some = frames[first : first + MOST_FRAMES]
            target = struct.pack("Q2i", pixels.address + first * 12 * height * width, height, width)
            table = b"".join(map(self._describe, some)).ljust(MOST_FRAMES * _FRAME.size, b"\0")
            blocks = (-(-height * width // THREADS), len(some))
            arguments = target + self._normalisation + table
            queue.launch(Launch("resize", f"resize_{self.format}", blocks, THREADS, arguments))

    def _describe(self, frame: DeviceArray) -> bytes:
        shape = frame.shape
        sound = frame.dtype == np.uint8 and len(shape) >= 2 and shape[2:] == self._channels and all(shape)
        if not sound or (self.format == "nv12" and (shape[0] % 3 or shape[1] % 2)):
            raise ValueError(f"{frame} is not a frame in {self.format}")
        depth = 3 if self._channels else 1
        row, column, channel = (*(frame.strides or (shape[1] * depth, depth, 1)), 0)[:3]
        return _FRAME.pack(frame.address, row, column, channel, *frame_size(shape, self.format))
