"""Box arithmetic. Boxes are corners (x0, y0, x1, y1) on the last axis."""

import math
from typing import Any

import torch
from torch import Tensor, nn

MAX_GROWTH = math.log(1000 / 16)
MIN_SIDE = 1e-3


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) * 0.5


def sides(boxes: Tensor) -> Tensor:
    """Width and height, kept above zero so that they can divide."""
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=MIN_SIDE)


def corners(centre: Tensor, side: Tensor) -> Tensor:
    half = side * 0.5
    return torch.cat([centre - half, centre + half], -1)


def area(side: Tensor) -> Tensor:
    return side[..., 0] * side[..., 1]


def intersection(a: Tensor, b: Tensor) -> Tensor:
    return area((torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0))


def iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU of boxes that broadcast against each other."""
    shared = intersection(a, b)
    return shared / (area(sides(a)) + area(sides(b)) - shared)


def encode(anchors: Tensor, boxes: Tensor) -> Tensor:
    """The movements (dx, dy, dw, dh) from anchors to boxes: Kang et al., Eq. 2."""
    side = sides(anchors)
    return torch.cat([(centres(boxes) - centres(anchors)) / side, torch.log(sides(boxes) / side)], -1)


def move(anchors: Tensor, movements: Tensor) -> Tensor:
    """The inverse of `encode`, with the exponent capped."""
    side = sides(anchors)
    growth = movements[..., 2:].clamp(max=MAX_GROWTH).exp()
    return corners(centres(anchors) + movements[..., :2] * side, side * growth)


class Decode(nn.Module):
    """From normalised movements to boxes inside the frame: Kang et al., Eq. 7, as the inverse of Eq. 4."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: list[list[float]], std: list[list[float]]) -> None:
        """mean, std: (K, 4), one row for each of an anchor's K movements."""
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32), persistent=False)
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32), persistent=False)

    @property
    def kernel(self) -> tuple[str, dict[str, Any]]:
        return "decode", {"mean": self.mean.tolist(), "std": self.std.tolist()}

    def forward(self, anchors: Tensor, movements: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
        """anchors: (B, N, 4) pixels; movements: (B, N, K, 4); extent: (B, 2) the frame's width and height.

        Returns the boxes (B, N, K, 4) and the last of them, which are the next anchors (B, N, 4).
        """
        boxes = move(anchors[:, :, None], movements * self.std + self.mean)
        boxes = torch.minimum(boxes.clamp(min=0), torch.cat([extent, extent], -1)[:, None, None])
        return boxes, boxes[:, :, -1]
