"""`BilinearPool` for training on a CPU, where PyTorch's gather and its gradient take ten times as long."""

from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tubelet.models.pooling import BilinearPool


class CpuPool(nn.Module):
    """Gives gradients to the features, and none to the boxes."""

    def __init__(self, reference: BilinearPool) -> None:
        super().__init__()
        self.reference = reference

    def forward(self, features: Tensor, boxes: Tensor, level: Tensor) -> tuple[Tensor]:
        levels = self.reference.levels[level.clamp(0, len(self.reference.levels) - 1)].long()
        places = boxes.detach().contiguous().numpy(), levels.numpy(), self.reference.offsets.numpy()
        return (_Pool.apply(features, places),)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, places: tuple[NDArray[Any], ...]) -> Tensor:
        boxes, levels, offsets = context.places = places
        context.shape = features.shape
        pooled = features.new_zeros(*boxes.shape[:3], len(offsets) ** 2, features.shape[-1])
        _transfer(features.detach().numpy(), pooled.numpy(), boxes, levels, offsets, False)
        return pooled

    @staticmethod
    def backward(context: Any, pooled: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        features, (boxes, levels, offsets) = pooled.new_zeros(context.shape), context.places
        _transfer(features.numpy(), pooled.contiguous().numpy(), boxes, levels, offsets, True)
        return features, None


@numba.njit(cache=True, nogil=True)
def _transfer(
    features: NDArray[np.float32],
    pooled: NDArray[np.float32],
    boxes: NDArray[np.float32],
    levels: NDArray[np.int64],
    offsets: NDArray[np.float32],
    backward: bool,
) -> None:
    """Adds each sample's four cells to it or, `backward`, each sample to its cells."""
    grid, channels = len(offsets), features.shape[-1]
    for clip, row, box in np.ndindex(boxes.shape[:3]):
        height, width, stride, start = levels[clip, row]
        x0, y0, x1, y1 = boxes[clip, row, box]
        for i, j in np.ndindex(grid, grid):
            x = ((x0 + x1) / 2 + (x1 - x0) * offsets[j]) / stride - 0.5
            y = ((y0 + y1) / 2 + (y1 - y0) * offsets[i]) / stride - 0.5
            if not (-1 < x < width and -1 < y < height):
                continue
            sample, left, top = pooled[clip, row, box, i * grid + j], int(x + 1) - 1, int(y + 1) - 1
            for down in range(max(top, 0), min(top + 2, height)):
                for across in range(max(left, 0), min(left + 2, width)):
                    weight = np.float32((1 - abs(down - y)) * (1 - abs(across - x)))
                    cell = features[clip, start + down * width + across]
                    source, target = (sample, cell) if backward else (cell, sample)
                    for channel in range(channels):
                        target[channel] += weight * source[channel]
