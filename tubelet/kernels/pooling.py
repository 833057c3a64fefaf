"""Launchers of the pooling kernels. Features are channels last, FP32 or FP16; the result has their type."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubelet.kernels.arrays import DeviceArray, expect
from tubelet.kernels.launching import Launch, Queue

MOST_LEVELS = 16
MOST_GRID = 64
THREADS = 128  # on an H100, 64 and 256 are mostly a little slower, and 512 much slower


@dataclass(frozen=True)
class BilinearPool:
    """Stands in for `tubelet.models.pooling.BilinearPool`."""

    levels: Sequence[Sequence[int]]
    grid: int
    span: float

    def __post_init__(self) -> None:
        if len(self.levels) > MOST_LEVELS or self.grid > MOST_GRID:
            raise ValueError(f"the kernel takes at most {MOST_LEVELS} levels and a grid of {MOST_GRID}")

    def __call__(
        self, queue: Queue, features: DeviceArray, boxes: DeviceArray, level: DeviceArray
    ) -> tuple[DeviceArray]:
        batch, rows, each = boxes.shape[:3]
        channels = features.shape[-1]
        table, cells = b"", 0
        for height, width, stride in self.levels:
            table += struct.pack("3if", height, width, cells, stride)
            cells += height * width
        expect(features, "features", features.dtype, (batch, cells, channels))
        expect(boxes, "boxes", np.float32, (batch, rows, each, 4))
        expect(level, "level", np.int64, (batch, rows))
        pooled = queue.empty((batch, rows, each, self.grid**2, channels), features.dtype)
        variant, packs = _packing(features)
        addresses = features.address, boxes.address, level.address, pooled.address
        sizes = cells, packs, rows * each, each, self.grid, len(self.levels)
        arguments = struct.pack(f"4Q6if{16 * MOST_LEVELS}s", *addresses, *sizes, self.span, table)
        blocks = (batch * rows * each, 1)
        queue.launch(Launch("bilinear_pool", f"bilinear_pool_{variant}", blocks, THREADS, arguments))
        return (pooled,)


@dataclass(frozen=True)
class MaxPool:
    """Stands in for `tubelet.models.pooling.MaxPool`."""

    grid: int
    stride: float

    def __call__(self, queue: Queue, features: DeviceArray, boxes: DeviceArray) -> tuple[DeviceArray]:
        batch, height, width, channels = features.shape
        rows = boxes.shape[1]
        expect(boxes, "boxes", np.float32, (batch, rows, 4))
        pooled = queue.empty((batch, rows, self.grid, self.grid, channels), features.dtype)
        variant, packs = _packing(features)
        addresses = features.address, boxes.address, pooled.address
        arguments = struct.pack("3Q5if", *addresses, height, width, packs, rows, self.grid, 1 / self.stride)
        blocks = (batch * rows * self.grid, 1)
        queue.launch(Launch("max_pool", f"max_pool_{variant}", blocks, THREADS, arguments))
        return (pooled,)


@dataclass(frozen=True)
class WindowMax:
    """Stands in for `tubelet.models.paper.inception.WindowMax`, on (B, H, W, C) with no NaN."""

    stride: int

    def __call__(self, queue: Queue, features: DeviceArray) -> tuple[DeviceArray]:
        batch, height, width, channels = features.shape
        rows, columns = -(-height // self.stride), -(-width // self.stride)
        pooled = queue.empty((batch, rows, columns, channels), features.dtype)
        variant, packs = _packing(features)
        sizes = height, width, packs, rows, columns, self.stride, self.stride == 1
        arguments = struct.pack("2Q7i", features.address, pooled.address, *sizes)
        queue.launch(Launch("max_pool", f"window_max_{variant}", (batch * rows, 1), THREADS, arguments))
        return (pooled,)


def _packing(features: DeviceArray) -> tuple[str, int]:
    """The kernel's variant, and how many accesses a cell takes: of 16 bytes where the layout allows."""
    if features.dtype not in (np.float32, np.float16) or features.strides is not None:
        raise ValueError(f"features must be contiguous float32 or float16, not {features}")
    channels, size = features.shape[-1], features.dtype.itemsize
    lanes = 1 if (channels * size | features.address) % 16 else 16 // size
    return f"f{8 * size}x{lanes}", channels // lanes
