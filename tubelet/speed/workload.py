"""Tubelet generation as Kang et al. time it: 300 anchors, window 5, 20-frame tubelets, 600x900 frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tubelet.models import inception

ANCHORS, WINDOW, LENGTH, HEIGHT, WIDTH = 300, 5, 20, 600, 900
STARTS = range(0, LENGTH - 1, WINDOW - 1)  # neighbouring windows share a frame
PUBLISHED_MS = 488  # a frame, on a Titan X


def random_boxes(*shape: int, width: int = WIDTH, height: int = HEIGHT, device: str = "cpu") -> Tensor:
    """Inside the frame, with sides from 5% to 60% of it."""
    extent = torch.tensor([width, height], device=device)
    side = (0.05 + 0.55 * torch.rand(*shape, 2, device=device)) * extent
    corner = torch.rand(*shape, 2, device=device) * (extent - side)
    return torch.cat([corner, corner + side], -1)


def torchvision_pool(maps: Tensor, anchors: Tensor) -> Tensor:
    """The baseline's pooling: anchors (1, N, 4) on each of maps (T, C, H, W)."""
    from torchvision.ops import roi_pool

    return roi_pool(maps, [anchors[0]] * len(maps), inception.GRID, 1 / inception.STRIDE)


@dataclass(frozen=True)
class Generator:
    """The workload in PyTorch, from any implementation of its parts. Each feature map is computed once."""

    trunk: Callable[..., Any]
    pool: Callable[..., Any]
    tail: Callable[..., Any]
    tpn: Callable[..., Any]
    decode: Callable[..., Any]

    def __call__(self, frames: Tensor, anchors: Tensor) -> Tensor:
        """frames: (LENGTH, 3, H, W); anchors: (1, N, 4). Returns the tubelets (1, N, LENGTH, 4)."""
        maps = self.trunk(frames)
        boxes = [anchors[:, :, None]]
        for start in STARTS:
            window = maps[start : start + WINDOW]
            if len(window) < WINDOW:  # the last window repeats the last frame
                window = torch.cat([window] + [window[-1:]] * (WINDOW - len(window)))
            moved, anchors = self.decode(anchors, self.movements(self.tail(self.pool(window, anchors))))
            boxes.append(moved)
        return torch.cat(boxes, 2)[:, :, :LENGTH]

    def movements(self, features: Tensor) -> Tensor:
        return self.tpn(features.float().unflatten(0, (WINDOW, -1)).transpose(0, 1)[None])[0]

    def first_window(self, frames: Tensor, anchors: Tensor) -> Tensor:
        return self.tail(self.pool(self.trunk(frames)[:WINDOW], anchors)).float()
