"""Launcher of the box decoding kernel."""

import struct
from collections.abc import Sequence

import numpy as np

from tubelet.kernels.arrays import DeviceArray, expect
from tubelet.kernels.launching import Launch, Queue

MOST_MOVEMENTS = 64
THREADS = 128


class Decode:
    """Stands in for `tubelet.models.boxes.Decode`."""

    def __init__(self, mean: Sequence[Sequence[float]], std: Sequence[Sequence[float]]) -> None:
        self._rows = len(mean)
        self._moments = b"".join(
            np.resize(np.array(table, np.float32), (MOST_MOVEMENTS, 4)).tobytes() for table in (mean, std)
        )

    def __call__(
        self, queue: Queue, anchors: DeviceArray, movements: DeviceArray, extent: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        batch, rows, each = movements.shape[:3]
        if each > MOST_MOVEMENTS or self._rows not in (1, each):
            raise ValueError(
                f"{each} movements an anchor: expected {self._rows}, and at most {MOST_MOVEMENTS}"
            )
        expect(anchors, "anchors", np.float32, (batch, rows, 4))
        expect(movements, "movements", np.float32, (batch, rows, each, 4))
        expect(extent, "extent", np.float32, (batch, 2))
        boxes, last = queue.empty(movements.shape, np.float32), queue.empty(anchors.shape, np.float32)
        count = batch * rows * each
        addresses = [array.address for array in (anchors, movements, extent, boxes, last)]
        arguments = struct.pack("5Q3i", *addresses, count, rows, each) + self._moments
        queue.launch(Launch("decode", "decode", (-(-2 * count // THREADS), 1), THREADS, arguments))
        return boxes, last
