"""The stages that hold a clip's feature maps until its last frame, and hand them out again in order."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tubelet.models.table import take

OBJECT = 7  # the columns of a host's `objects`: box, score, class, shown


class Options(NamedTuple):
    """The columns of `options`, each (B, 1)."""

    min_score: Tensor
    every: Tensor  # frames from one keyframe to the next; 0 for the length of a tubelet
    budget: Tensor  # not read: every clip has one keyframe


def read_options(options: Tensor) -> Options:
    return Options(*options.split(1, -1))


class Clock(nn.Module):
    """Makes every `length`-th frame a keyframe, unless the stream asks for a shorter gap."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def forward(self, due: Tensor, options: Tensor, ends: Tensor, pixels: Tensor) -> tuple[Tensor, ...]:
        """due: (B, 1) frames to the next keyframe. Returns it, keyframe, an empty trail, and the extent."""
        every, keyframe = read_options(options).every, due < 1
        due = torch.where(keyframe, torch.where(every > 0, every, self.length), due) - 1
        return due, keyframe.long(), ends.new_zeros(*ends.shape[:2], 1, OBJECT), extent_of(pixels, due)


def extent_of(pixels: Tensor, like: Tensor) -> Tensor:
    """The width and height (B, 2) of pixels (B, 3, H, W). like: (B, 1)."""
    return torch.cat([torch.zeros_like(like) + side for side in (pixels.shape[3], pixels.shape[2])], 1)


class Hold(nn.Module):
    """Adds a map to the end of a queue. A slot has `cells` rows, enough for a frame of any aspect."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, queue: Tensor, features: Tensor) -> tuple[Tensor]:
        """queue: (B, slots * cells, C); features: (B, H, W, C)."""
        flat = features.flatten(1, 2)
        slot = flat.index_select(1, torch.arange(self.cells, device=flat.device).clamp(max=flat.shape[1] - 1))
        return (torch.cat([queue[:, self.cells :], slot], 1),)


class Rewind(nn.Module):
    def __init__(self, slots: int) -> None:
        super().__init__()
        self.slots = slots

    def forward(self, window: Tensor, anchors: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
        """anchors: (B, N, 5), corners from 0 to 1 and a score.

        Returns the slot of the window's first frame (B, 1), and the anchors in pixels (B, N, 4).
        """
        slot = torch.zeros_like(extent[:, :1], dtype=torch.int64) + (self.slots - window.shape[2])
        return slot, anchors[..., :4].clamp(0, 1) * torch.cat([extent, extent], -1)[:, None]


class Fetch(nn.Module):
    def __init__(self, cells: int, slots: int) -> None:
        super().__init__()
        self.cells, self.slots = cells, slots

    def forward(self, queue: Tensor, slot: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """The map in `slot`, shaped as `features` is, and the next slot. The last slot repeats for ever."""
        cells = torch.arange(features.shape[1] * features.shape[2], device=slot.device) % self.cells
        return take(queue, slot * self.cells + cells).reshape(features.shape), (slot + 1).clamp(
            max=self.slots - 1
        )


class Unbind(nn.Module):
    def forward(self, moved: Tensor) -> tuple[Tensor, ...]:
        """From a window's boxes (B, N, K, 4) to each frame's (B, N, 4)."""
        return tuple(boxes.contiguous() for boxes in moved.unbind(2))


class Seed(nn.Module):
    def forward(self, det_boxes: Tensor, det_scores: Tensor) -> tuple[Tensor]:
        """A keyframe's anchors (B, D, 1, 5). This TPN only runs forwards, so back in time they stay still."""
        return (torch.cat([det_boxes, det_scores[..., None]], -1)[:, :, None],)
