"""Launcher of the non-maximum suppression kernel."""

import struct
from dataclasses import dataclass

import numpy as np

from tubelet.kernels.arrays import DeviceArray, expect
from tubelet.kernels.launching import Launch, Queue

MOST_BOXES = 1024


@dataclass(frozen=True)
class Nms:
    """Stands in for `tubelet.models.nms.Nms`."""

    threshold: float

    def __call__(
        self, queue: Queue, boxes: DeviceArray, scores: DeviceArray, groups: DeviceArray
    ) -> tuple[DeviceArray]:
        batch, count = scores.shape
        if count > MOST_BOXES:
            raise ValueError(f"{count} boxes a frame: the kernel takes at most {MOST_BOXES}")
        expect(boxes, "boxes", np.float32, (batch, count, 4))
        expect(scores, "scores", np.float32, (batch, count))
        expect(groups, "groups", np.int64, (batch, count))
        kept = queue.empty((batch, count), np.float32)
        addresses = boxes.address, scores.address, groups.address, kept.address
        arguments = struct.pack("4Qif", *addresses, count, self.threshold)
        queue.launch(Launch("nms", "nms", (batch, 1), max(-(-count // 32), 1) * 32, arguments))
        return (kept,)
