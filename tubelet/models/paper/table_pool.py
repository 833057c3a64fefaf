"""ROI max pooling in a form that ONNX Runtime runs on every core. Its own MaxRoiPool uses one."""

import torch
from torch import Tensor
from torch.nn import functional

from tubelet.models.pooling import MaxPool


class TablePool(MaxPool):
    """For boxes inside a frame, whose bins have few sizes: each size's maxima are tabled, then looked up."""

    def __init__(self, grid: int, stride: int, long_side: int) -> None:
        super().__init__(grid, stride)
        self.long_side = long_side
        self.most = -(-(round(long_side / stride + 0.5) + 1) // grid) + 1  # cells along a bin

    def forward(self, features: Tensor, boxes: Tensor) -> tuple[Tensor]:
        return super().forward(features, boxes.clamp(0, self.long_side))

    def _pool_in_onnx(self, features: Tensor, at: Tensor) -> Tensor:
        batch, height, width, _ = features.shape
        cells = (at.double() + 0.5).floor().float()
        x, across = self._spans(cells[..., 0:1], cells[..., 2:3], width)
        y, down = self._spans(cells[..., 1:2], cells[..., 3:4], height)
        flat = features.flatten(0, 2)
        # Row r of a table is the maximum of a bin that starts at cell r. Rows that wrap round are never read.
        rows = torch.arange(flat.shape[0])
        wide = [flat]
        for step in range(1, self.most):
            wide.append(torch.maximum(wide[-1], flat.index_select(0, (rows + step).minimum(rows[-1:]))))
        tables = [torch.cat(wide)]
        rows = torch.arange(tables[0].shape[0])
        for step in range(1, self.most):
            below = tables[0].index_select(0, (rows + step * width).minimum(rows[-1:]))
            tables.append(torch.maximum(tables[-1], below))
        table = torch.cat([*tables, torch.zeros_like(flat[:1])])
        frame = torch.arange(batch)[:, None, None] * height
        vertical = (down - 1) * tables[0].shape[0] + (frame + y) * width
        index = vertical[..., :, None] + ((across - 1) * flat.shape[0] + x)[..., None, :]
        filled = (down > 0)[..., :, None] & (across > 0)[..., None, :]
        return functional.embedding(torch.where(filled, index, table.shape[0] - 1), table)

    def _spans(self, low: Tensor, high: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Along one axis: each bin's first cell and its number of cells, both (B, N, grid)."""
        edges = torch.arange(self.grid + 1) * (
            (high - low + 1).clamp(min=1) / torch.full_like(low, self.grid)
        )
        first = (edges[..., :-1].floor() + low).long().clamp(max=size)
        return first, (edges[..., 1:].ceil() + low).long().clamp(max=size) - first
