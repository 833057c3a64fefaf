"""The small picture on which motion is looked for, and the arithmetic of its cells."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.models.fast.trunk import STD
from tubelet.models.wiring import NamedStage

CELL = 8  # pixels of the trunk's input to one of the thumbnail
BLANK = 0.015  # no cell of a blank frame is further from its mean, on a scale from 0 to 1
GRAIN = 0.008  # texture fainter than this may be noise


class Blur(nn.Module):
    """A Gaussian blur of the last two axes as two matrix products, with no darkening at the borders."""

    down: Tensor
    across: Tensor

    def __init__(self, rows: int, columns: int, deviation: float) -> None:
        super().__init__()
        for name, size in (("down", rows), ("across", columns)):
            apart = (torch.arange(size)[:, None] - torch.arange(size)) / deviation
            weights = torch.exp(-0.5 * apart**2) * (apart.abs() <= 3)
            weights = weights / weights.sum(1, keepdim=True)
            self.register_buffer(name, weights if name == "down" else weights.T.contiguous(), False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.down @ (maps @ self.across)


class Cells(nn.Module):
    """The thumbnail's grid."""

    x: Tensor
    y: Tensor
    points: Tensor
    middle: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        x, y = (torch.arange(CELL / 2, side, CELL) for side in (width, height))
        middle = torch.tensor([width / 2, height / 2])
        points = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1) - middle  # from the centre
        for name, values in (("x", x), ("y", y), ("points", points), ("middle", middle)):
            self.register_buffer(name, values, persistent=False)

    def lines(self, boxes: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """1 for the rows (B, N, rows) and columns (B, N, columns) within `margin` pixels of each box."""
        x0, y0, x1, y1 = boxes.split(1, -1)
        rows = (self.y > y0 - margin) & (self.y < y1 + margin)
        return rows.float(), ((self.x > x0 - margin) & (self.x < x1 + margin)).float()

    def outside(self, boxes: Tensor, counted: Tensor, margin: float) -> Tensor:
        """1 for each cell (B, rows, columns) that is near none of the boxes that are `counted` (B, N)."""
        rows, columns = self.lines(boxes, margin)
        return ((rows * counted[..., None]).transpose(1, 2) @ columns < 0.5).float()

    def sample(self, maps: Tensor, shift: Tensor, zoom: Tensor) -> tuple[Tensor, Tensor]:
        """maps (B, C, rows, columns) where each cell goes by shift (B, 2) and zoom (B, 1); and if inside."""
        grid = (self.points * (1 + zoom[:, None, None]) + shift[:, None, None]) / self.middle
        # Not from `grid`: TensorRT's compiler fails on a graph that shares it with the sampling.
        x = ((self.x - self.middle[0]) * (1 + zoom) + shift[:, :1]).abs() < 0.995 * self.middle[0]
        y = ((self.y - self.middle[1]) * (1 + zoom) + shift[:, 1:]).abs() < 0.995 * self.middle[1]
        sampled = functional.grid_sample(maps, grid, padding_mode="border", align_corners=False)
        return sampled, y.float()[:, :, None] * x.float()[:, None]


class Thumbnail(NamedStage):
    """Red, green and blue from 0 to 1 less a constant, and the texture: edges, whatever the light."""

    outputs = ("thumbnail",)

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.fine, self.coarse = (Blur(height // CELL, width // CELL, each) for each in (0.7, 2.5))

    def forward(self, pixels: Tensor, reference: Tensor) -> tuple[Tensor, ...]:
        """pixels: (B, 3, H, W), normalised; reference: the last step's thumbnail, (B, 4, rows, columns)."""
        # Average pooling, in a form that ONNX Runtime runs four times as fast.
        lines = pixels.new_full((1, CELL), STD / CELL) @ pixels.unflatten(2, (-1, CELL))
        colours = lines.squeeze(3).unflatten(3, (-1, CELL)).mean(-1)
        grey = colours.mean(1, keepdim=True)
        detail = self.fine(grey) - self.coarse(grey)
        texture = detail / (self.coarse(detail * detail) + GRAIN**2).sqrt()
        # A blank frame may be a camera's fault, so the next picture is compared with the one before it.
        blank = (colours - colours.mean((2, 3), keepdim=True)).abs().amax((1, 2, 3), keepdim=True) < BLANK
        blank = blank & (reference[:, 3:].square().mean((1, 2, 3), keepdim=True) > 0.1)
        return self.named(thumbnail=torch.where(blank, reference, torch.cat([colours, texture], 1)))
