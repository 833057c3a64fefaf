"""ROI pooling. These definitions are the reference for the CUDA kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

FARTHEST_CELL = 2.0**22  # float32 still holds halves here


class BilinearPool(nn.Module):
    """Samples a square grid around each box from one level of a feature pyramid; zero outside the frame.

    A box that holds a NaN or an infinity gives zeros. A level that does not exist stands for the nearest.
    """

    levels: Tensor
    offsets: Tensor

    def __init__(self, levels: list[list[int]], grid: int, span: float) -> None:
        """levels: (height, width, stride) of each; span: the grid's side over the box's."""
        super().__init__()
        self.shapes, self.grid, self.span = [list(level) for level in levels], grid, span
        starts = [sum(h * w for h, w, _ in levels[:i]) for i in range(len(levels))]
        table = [[*level, start] for level, start in zip(levels, starts, strict=True)]
        self.register_buffer("levels", torch.tensor(table, dtype=torch.float32), persistent=False)
        self.register_buffer("offsets", ((torch.arange(grid) + 0.5) / grid - 0.5) * span, persistent=False)

    @property
    def kernel(self) -> tuple[str, dict[str, Any]]:
        return "bilinear_pool", {"levels": self.shapes, "grid": self.grid, "span": self.span}

    def forward(self, features: Tensor, boxes: Tensor, level: Tensor) -> tuple[Tensor]:
        """features: (B, cells, C), the levels one after another, each row by row.

        boxes: (B, N, K, 4) corners, pixels; level: (B, N) int64. Returns (B, N, K, grid * grid, C).
        """
        batch, rows, each = boxes.shape[:3]
        level = level.clamp(0, len(self.shapes) - 1)
        height, width, stride, start = self.levels[level][:, :, None, None].unbind(-1)
        x, across = self._taps(boxes[..., 0:1], boxes[..., 2:3], stride, width)
        y, down = self._taps(boxes[..., 1:2], boxes[..., 3:4], stride, height)
        y = y * width[..., None] + start[..., None]
        channels = features.shape[-1]
        if torch.onnx.is_in_onnx_export():
            pooled = self._blend_in_onnx(features, x, y, across, down)
        else:
            cells = (y[..., :, None, :, None] + x[..., None, :, None, :]).long().flatten(1)
            weights = (down[..., :, None, :, None] * across[..., None, :, None, :]).flatten(-2).flatten(1, -2)
            taps = features.gather(1, cells[..., None].expand(-1, -1, channels)).unflatten(
                1, weights.shape[1:]
            )
            pooled = (taps * weights[..., None]).sum(2)
        return (pooled.reshape(batch, rows, each, self.grid**2, channels),)

    def _blend_in_onnx(self, features: Tensor, x: Tensor, y: Tensor, across: Tensor, down: Tensor) -> Tensor:
        """The same sums as ONNX Runtime likes them: whole cells gathered, then a matrix product an axis."""
        batch, cells, channels = features.shape
        grid, first = self.grid, (torch.arange(batch) * cells)[:, None, None, None, None]
        index = (y.long() + first).reshape(-1, 2 * grid, 1) + x.long().reshape(-1, 1, 2 * grid)
        taps = functional.embedding(index, features.flatten(0, 1))
        lines = down.reshape(-1, 1, 2) @ taps.reshape(-1, 2, 2 * grid * channels)
        banded = torch.eye(grid).repeat_interleave(2, 1) * across.reshape(-1, 1, 1, 2 * grid)
        return banded @ lines.reshape(-1, grid, 2 * grid, channels)

    def _taps(self, low: Tensor, high: Tensor, stride: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """The two cells that each sample of one axis reads, and their weights: both (B, N, K, grid, 2)."""
        at = ((low + high) * 0.5 + (high - low) * self.offsets) / stride - 0.5
        first = at.floor()
        cells = torch.stack([first, first + 1], -1)
        inside = (cells >= 0) & (cells < size[..., None])
        return torch.where(inside, cells, 0.0), torch.where(inside, 1 - (cells - at[..., None]).abs(), 0.0)


class MaxPool(nn.Module):
    """Fast R-CNN's ROI max pooling, as both papers use it: `torchvision.ops.roi_pool`, channels last.

    NaN features are passed over. A box that holds a NaN, or reaches absurdly far, gives zeros.
    """

    def __init__(self, grid: int, stride: float) -> None:
        """grid: the bins along each side of a box; stride: pixels a cell."""
        super().__init__()
        self.grid, self.stride = grid, stride

    @property
    def kernel(self) -> tuple[str, dict[str, Any]]:
        return "max_pool", {"grid": self.grid, "stride": self.stride}

    def forward(self, features: Tensor, boxes: Tensor) -> tuple[Tensor]:
        """features: (B, H, W, C); boxes: (B, N, 4) corners, pixels. Returns (B, N, grid, grid, C)."""
        batch, height, width, channels = features.shape
        at = boxes * (1 / self.stride)
        at = torch.where((at.abs() < FARTHEST_CELL).all(-1, keepdim=True), at, -1.0)
        if torch.onnx.is_in_onnx_export():
            return (self._pool_in_onnx(features, at),)
        cells = at.sign() * (at.abs().double() + 0.5).floor().float()  # halves round away from zero
        x, across = self._bins(cells[..., 0:1], cells[..., 2:3], width)
        y, down = self._bins(cells[..., 1:2], cells[..., 3:4], height)
        lowest = torch.tensor(torch.finfo(torch.float32).min).to(features.dtype).item()
        table = features.reshape(batch * height * width, channels)
        frame = torch.arange(batch, device=boxes.device)[:, None, None] * height
        best = features.new_full((*boxes.shape[:2], self.grid, self.grid, channels), lowest)
        for row in y:
            for column in x:
                values = table[((frame + row) * width)[..., :, None] + column[..., None, :]]
                best = torch.where(values > best, values, best)
        return (torch.where((down[..., :, None] & across[..., None, :])[..., None], best, 0.0),)

    def _bins(self, low: Tensor, high: Tensor, size: int) -> tuple[list[Tensor], Tensor]:
        """Along one axis: each bin's first cell, second cell and so on, and whether it has any.

        All are (B, N, grid). A bin that runs out repeats its last cell.
        """
        step = (high - low + 1).clamp(min=1) / torch.full_like(low, self.grid)  # a scalar divides inexactly
        edges = torch.arange(self.grid + 1, device=low.device) * step
        first = (edges[..., :-1].floor() + low).clamp(0, size).long()
        end = (edges[..., 1:].ceil() + low).clamp(0, size).long()
        most = int((end - first).max()) if first.numel() else 0
        return [torch.minimum(first + i, end - 1).clamp(min=0) for i in range(most)], end > first

    def _pool_in_onnx(self, features: Tensor, at: Tensor) -> Tensor:
        batch, rows = at.shape[:2]
        channels = features.shape[-1]
        frame = torch.arange(batch, dtype=torch.float32)[:, None, None].expand(batch, rows, 1)
        features = torch.where(features.isnan(), torch.finfo(features.dtype).min, features)
        pooled = torch.onnx.ops.symbolic(
            "MaxRoiPool",
            [features.permute(0, 3, 1, 2), torch.cat([frame, at], -1).reshape(-1, 5)],
            {"pooled_shape": [self.grid, self.grid]},
            dtype=features.dtype,
            shape=[batch * rows, channels, self.grid, self.grid],
        )
        return pooled.permute(0, 2, 3, 1).reshape(batch, rows, self.grid, self.grid, channels)
