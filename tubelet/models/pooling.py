"""ROI pooling. These definitions are the reference for the CUDA kernels."""

import torch
from torch import Tensor, nn


class BilinearPool(nn.Module):
    """Samples a square grid around each box from one level of a feature pyramid; zero outside the frame."""

    levels: Tensor
    offsets: Tensor

    def __init__(self, levels: list[list[int]], grid: int, span: float) -> None:
        """levels: (height, width, stride) of each; span: the grid's side over the box's."""
        super().__init__()
        self.grid, self.span = grid, span
        starts = [sum(h * w for h, w, _ in levels[:i]) for i in range(len(levels))]
        table = [[*level, start] for level, start in zip(levels, starts, strict=True)]
        self.register_buffer("levels", torch.tensor(table, dtype=torch.float32), persistent=False)
        self.register_buffer("offsets", ((torch.arange(grid) + 0.5) / grid - 0.5) * span, persistent=False)

    def forward(self, features: Tensor, boxes: Tensor, level: Tensor) -> tuple[Tensor]:
        """features: (B, cells, C), the levels one after another, each row by row.

        boxes: (B, N, K, 4) corners, pixels; level: (B, N) int64. Returns (B, N, K, grid * grid, C).
        """
        batch, rows, each = boxes.shape[:3]
        height, width, stride, start = self.levels[level][:, :, None, None].unbind(-1)
        x, across = self._taps(boxes[..., 0:1], boxes[..., 2:3], stride, width)
        y, down = self._taps(boxes[..., 1:2], boxes[..., 3:4], stride, height)
        y = y * width[..., None] + start[..., None]
        cells = (y[..., :, None, :, None] + x[..., None, :, None, :]).long().reshape(batch, -1, 1)
        weights = (down[..., :, None, :, None] * across[..., None, :, None, :]).reshape(batch, -1, 4, 1)
        channels = features.shape[-1]
        taps = features.gather(1, cells.expand(-1, -1, channels)).reshape(batch, -1, 4, channels)
        return ((taps * weights).sum(2).reshape(batch, rows, each, self.grid**2, channels),)

    def _taps(self, low: Tensor, high: Tensor, stride: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """The two cells that each sample of one axis reads, and their weights: both (B, N, K, grid, 2)."""
        at = ((low + high) * 0.5 + (high - low) * self.offsets) / stride - 0.5
        first = at.floor()
        cells = torch.stack([first, first + 1], -1)
        inside = (cells >= 0) & (cells < size[..., None])
        return torch.where(inside, cells, 0.0), torch.where(inside, 1 - (cells - at[..., None]).abs(), 0.0)
