"""Clips as tensors, with the boxes that start followers and the boxes that they should reach."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tubelet.models.boxes import area, corners, move, sides
from tubelet.models.fast.trunk import MEAN, STD
from tubelet.training.clips import Clip
from tubelet.training.sampling import Rng

FOLLOWING_SHARE = 0.5  # of the clips have no keyframes, as in `follow`
RESIZED_SHARE = 0.12  # of the steps


class Clips(NamedTuple):
    """Clips of one format and length, side by side."""

    images: Tensor  # (T, B, H, W, 3) uint8
    boxes: Tensor  # (T, B, N, 4) corners, pixels; not cut to the frame; NaN where there is no label
    visibility: Tensor  # (T, B, N)
    ids: Tensor  # (B, N)


def stack(clips: Sequence[Clip]) -> Clips:
    images, boxes, visibility, ids, _ = zip(*clips, strict=True)
    columns = np.stack(images, 1), np.stack(boxes, 1, dtype="f4"), np.stack(visibility, 1, dtype="f4")
    return Clips(*map(torch.from_numpy, (*columns, np.stack(ids))))


def replay(rng: Rng, clips: Clips) -> Clips:
    """The clips in a mirror, perhaps backwards and in other colours."""
    images, boxes, visibility, ids = clips
    time, colours = ([axis] if rng.random() < 0.5 else [] for axis in (0, 4))
    boxes = boxes[..., [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1]) + torch.tensor([images.shape[3], 0] * 2)
    return Clips(images.flip([3, *time, *colours]), boxes.flip(time), visibility.flip(time), ids)


class Batch(NamedTuple):
    pixels: Tensor  # (T, B, 3, H, W), normalised
    boxes: Tensor  # (T, B, N, 4) corners, pixels: a loose box that moves as its object does
    detections: Tensor  # (T, B, N, 4) the same, with a detector's errors
    resizes: Tensor  # (T, B, N, 4) movements that disturb a follower's box; mostly zero
    present: Tensor  # (T, B, N) the object is labelled and in the frame
    visibility: Tensor  # (T, B, N) from 0 to 1
    ids: Tensor  # (B, N)
    following: Tensor  # (B,)
    draws: Tensor  # (T, B, N) uniform numbers, for the choices made during a rollout


def collate(rng: Rng, clips: Clips) -> Batch:
    """On the device that holds the images."""

    def tensor(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float()

    images, boxes, visibility, ids = clips
    length, count, rows = visibility.shape
    extent = boxes.new_tensor([images.shape[3], images.shape[2]] * 2)

    def shaken(boxes: Tensor, frames: int, spread: float) -> Tensor:
        errors = rng.normal(0, spread, (frames, count, rows, 4)) * rng.exponential(
            1, (frames, count, rows, 1)
        )
        return move(boxes, tensor(errors.clip(-0.15, 0.15) * [1, 1, 2, 2]))

    # Kang et al., section 3.3: an anchor near an object should move as that object does.
    loose = move(shaken(boxes, 1, 0.015), tensor(rng.uniform(0, 0.1, (count, rows, 4)) * [0, 0, 1, 0.5]))
    boxes = loose.clamp(min=0).minimum(extent)
    present = (area(sides(boxes)) > 0.2 * area(sides(loose))) & (sides(boxes).amin(-1) > 2.5)
    boxes = torch.where(present[..., None], boxes, corners(extent[:2] / 2, extent[:2] / 8))
    resizes = rng.normal(0, 0.06, (length, count, rows, 4)) + rng.normal(0, 0.06, (length, count, rows, 1))
    resizes *= (rng.random((length, count, rows, 1)) < RESIZED_SHARE) * [0, 0, 1, 1]
    parts = (
        (images * (1 / (255 * STD))).sub_(MEAN / STD).permute(0, 1, 4, 2, 3),
        boxes,
        shaken(boxes, length, 0.02).clamp(min=0).minimum(extent),
        tensor(resizes),
        present,
        visibility * present,
        ids,
        tensor(rng.random(count)) < FOLLOWING_SHARE,
        tensor(rng.random((length, count, rows))),
    )
    return Batch(*(part.to(images.device, non_blocking=True) for part in parts))
