"""The state that carries a box from frame to frame, and the motion prior that it gives."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres, sides

HISTORY = 10  # frames of the constant-velocity prior: Fang, section 3.2
VISIBLE = 0.5  # below this confidence the object counts as hidden: Fang, section 3.3
CUES = 12
FINEST_SIDE = 30.0  # a box of this side is pooled at the finest level; each doubling goes one up
TOP_LEVEL = 3  # the level above it serves only the wide search
LEVEL_SLACK = 0.8  # a track keeps its level until it is this far off, so that its templates stay comparable


class Follower(NamedTuple):
    """One row a box. Boxes are corners in pixels of the trunk's input."""

    boxes: Tensor  # (B, N, 4)
    history: Tensor  # (B, N, HISTORY, 3): the centre's steps (dx, dy, 1), oldest first; zeros where unknown
    status: Tensor  # (B, N, 4): pyramid level, age of the anchor, frames hidden, confidence
    templates: Tensor  # (B, N, 2, cells, C): pooled at the last detection, and at the anchor
    memory: Tensor  # (B, N, units): the GRU's state


def ideal_level(boxes: Tensor) -> Tensor:
    """boxes: (..., 4). Returns (..., 1), not rounded."""
    side = torch.log2(sides(boxes) / FINEST_SIDE)
    # The shorter side counts for more: a thin box needs fine cells across it.
    return (0.5 * (side.mean(-1, keepdim=True) + side.amin(-1, keepdim=True))).clamp(0, TOP_LEVEL)


def velocity(history: Tensor) -> Tensor:
    """The mean step (B, N, 2), in pixels a frame."""
    total = history.sum(2)
    return total[..., :2] / total[..., 2:].clamp(min=1)


def choose(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Row by row: mask (B, N) picks between tensors (B, N, ...)."""
    return torch.where(mask[(..., *[None] * (chosen.dim() - 2))], chosen, other)


def renew(track: Follower, detected: Follower, matched: Tensor) -> Follower:
    """Rows that `matched` (B, N) take their detection's box and looks, and keep their velocity and memory."""
    return track._replace(
        boxes=choose(matched, detected.boxes, track.boxes),
        status=choose(matched, detected.status, track.status),
        templates=choose(matched, detected.templates, track.templates),
    )


class Place(nn.Module):
    """Picks the level at which a new box is pooled."""

    def forward(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """boxes: (B, N, 4). Returns them as (B, N, 1, 4), and their levels (B, N)."""
        return boxes[:, :, None], ideal_level(boxes)[..., 0].round().long()


class Prior(nn.Module):
    """Where constant velocity puts each box next, and what the heads should know of its past."""

    extent: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("extent", torch.tensor([width, height], dtype=torch.float32), persistent=False)

    def forward(self, boxes: Tensor, history: Tensor, status: Tensor) -> tuple[Tensor, ...]:
        """Returns the prior (B, N, 1, 4), its level and the one above (B, N), cues (B, N, CUES), extent."""
        level, age, hidden, _ = status.split(1, -1)
        step, side = velocity(history), sides(boxes).clamp(min=2)
        centre = centres(boxes) + step
        prior = torch.cat([centre - 0.5 * side, centre + 0.5 * side], -1)
        ideal = ideal_level(boxes)
        level = torch.where((ideal - level).abs() > LEVEL_SLACK, ideal.round(), level)[..., 0].long()
        last = history[:, :, -1]
        margins = torch.cat([boxes[..., :2], self.extent - boxes[..., 2:]], -1)
        relative = torch.cat([step, last[..., :2] - step, margins], -1) / torch.cat([side] * 4, -1)
        known = history[..., 2].mean(-1, keepdim=True)
        cues = torch.cat([4 * relative, last[..., 2:], known, 0.25 * age, 0.125 * hidden], -1).tanh()
        return prior[:, :, None], level, level + 1, cues, self.extent.expand(boxes.shape[0], 2)
