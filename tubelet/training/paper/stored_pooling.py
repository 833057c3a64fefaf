"""ROI max pooling of stored maps on a CPU, where torchvision's would take longer than a small tail."""

from collections.abc import Sequence

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def pool_stored(maps: Sequence[Tensor], boxes: Tensor, grid: int, stride: int) -> Tensor:
    """`Backbone.pool` for FP16 maps (C, H, W) that come from a ReLU: such numbers sort as their bits do."""
    cells = (boxes.contiguous().numpy() / stride).clip(-1e6, 1e6)
    cells = np.trunc(cells + np.copysign(0.5, cells)).astype(np.int64)
    pooled = np.zeros((*boxes.shape[:2], grid, grid, len(maps[0])), np.int16)
    for each, at, out in zip(maps, cells, pooled, strict=True):
        _pool(each.permute(1, 2, 0).contiguous().numpy().view(np.int16), at, out)
    return torch.from_numpy(pooled.view(np.float16)).float()


@numba.njit(cache=True)
def _pool(cells: NDArray[np.int16], boxes: NDArray[np.int64], pooled: NDArray[np.int16]) -> None:
    (height, width, channels), grid = cells.shape, pooled.shape[1]
    for box, i, j in np.ndindex(pooled.shape[:3]):
        x0, y0, x1, y1 = boxes[box]
        wide, tall, best = max(x1 - x0 + 1, 1), max(y1 - y0 + 1, 1), pooled[box, i, j]
        for y in range(max(y0 + i * tall // grid, 0), min(y0 - (-(i + 1) * tall // grid), height)):
            for x in range(max(x0 + j * wide // grid, 0), min(x0 - (-(j + 1) * wide // grid), width)):
                cell = cells[y, x]
                for channel in range(channels):
                    best[channel] = max(best[channel], cell[channel])
