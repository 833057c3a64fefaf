"""All training frames in one tensor, with their boxes, so that a device can cut clips with no help."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tubelet.models.boxes import area, intersection, sides

HEIGHT, WIDTH = 512, 768  # every frame is stored at this size: 1.2 MB
MOST_OBJECTS = 48  # a frame


@dataclass(frozen=True)
class Sequence:
    """Consecutive frames, or one still."""

    images: list[NDArray[np.uint8]]  # each (HEIGHT, WIDTH, 3) RGB
    frames: NDArray[np.int64]  # (N,) the frame of each box
    ids: NDArray[np.int64]  # (N,)
    boxes: NDArray[np.float32]  # (N, 4) corners, from 0 to 1
    frame_rate: float
    weight: float  # its share of the clips, relative to other sequences
    detections: tuple[Path, ...] = ()  # files of a detector's boxes
    size: tuple[int, int] = (WIDTH, HEIGHT)  # the width and height that those refer to


@dataclass(frozen=True)
class Dataset:
    images: Tensor  # (F, 3, HEIGHT, WIDTH) uint8
    boxes: Tensor  # (F, MOST_OBJECTS, 4) corners, pixels
    ids: Tensor  # (F, MOST_OBJECTS), -1 where there is no box
    visibility: Tensor  # (F, MOST_OBJECTS)
    first: Tensor  # (R,) each sequence's first frame
    length: Tensor  # (R,)
    frame_rate: Tensor  # (R,)
    weight: Tensor  # (R,)


def load_dataset(sequences: Collection[Sequence]) -> Dataset:
    """On the GPU, if there is one."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    length = torch.tensor([len(sequence.images) for sequence in sequences])
    first, total = length.cumsum(0) - length, int(length.sum())
    images = torch.empty(total, 3, HEIGHT, WIDTH, dtype=torch.uint8, device=device)
    boxes = np.zeros((total, MOST_OBJECTS, 4), np.float32)
    ids = np.full((total, MOST_OBJECTS), -1)
    for sequence, start in zip(sequences, first.tolist(), strict=True):
        for frame, image in enumerate(sequence.images, start):
            images[frame] = torch.from_numpy(image).to(device).permute(2, 0, 1)
            rows = np.flatnonzero(sequence.frames == frame - start)[:MOST_OBJECTS]
            boxes[frame, : len(rows)] = sequence.boxes[rows] * [WIDTH, HEIGHT, WIDTH, HEIGHT]
            ids[frame, : len(rows)] = sequence.ids[rows]
    placed = torch.from_numpy(boxes).to(device)
    # What overlaps in a still moves as one picture, so nothing there is ever lost from sight.
    still = (length == 1).repeat_interleave(length).to(device)
    return Dataset(
        images,
        placed,
        torch.from_numpy(ids).to(device),
        torch.cat([visibility(part) for part in placed.split(256)]).masked_fill(still[:, None], 1),
        first.to(device),
        length.to(device),
        torch.tensor([sequence.frame_rate for sequence in sequences], device=device),
        torch.tensor([sequence.weight for sequence in sequences], device=device),
    )


def visibility(boxes: Tensor) -> Tensor:
    """The share of each box (..., M, 4) that no other hides. On the ground, the lower edge is the nearer."""
    own, other = boxes[..., :, None, :], boxes[..., None, :, :]
    hidden = intersection(own, other) / area(sides(own)) * (other[..., 3] > own[..., 3])
    return (1 - hidden).prod(-1)
