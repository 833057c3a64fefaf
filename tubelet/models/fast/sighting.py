"""What a track keeps of its detections, so that dead reckoning can stand in for a follower gone astray.

A sighting is (B, N, 8): the last detection's box, the centre's step a frame, and the object's usual sides.
"""

import torch
from torch import Tensor

from tubelet.models.boxes import area, centres, corners, intersection, sides

COLUMNS = 8
WAY_FRAMES, SIDE_FRAMES = 8.0, 4.0  # a detection this long after the last one counts for half


def first_sighting(boxes: Tensor) -> Tensor:
    return torch.cat([boxes, torch.zeros_like(boxes[..., :2]), sides(boxes)], -1)


def next_sighting(sighting: Tensor, boxes: Tensor, frames: Tensor, hits: Tensor) -> Tensor:
    """boxes: (B, N, 4), seen `frames` (B, N) after the last of `hits` earlier detections."""
    before, way, side = sighting.split([4, 2, 2], -1)
    frames, first = frames.clamp(min=1)[..., None], 1 / hits.clamp(min=1)[..., None]
    step = (centres(boxes) - centres(before)) / frames
    way = way + (step - way) * torch.maximum(first, frames / (frames + WAY_FRAMES))
    side = side + (sides(boxes) - side) * frames / (frames + SIDE_FRAMES)
    return torch.cat([boxes, way, side], -1)


def reckon(sighting: Tensor, frames: Tensor) -> Tensor:
    """The box (B, N, 4) at constant velocity, `frames` (B, N) after its sighting."""
    before, way, side = sighting.split([4, 2, 2], -1)
    return corners(centres(before) + way * frames[..., None], side)


def crowding(boxes: Tensor, real: Tensor) -> Tensor:
    """The largest share of each box (B, D, 4) that one other covers, among those that are `real` (B, D)."""
    order = torch.arange(boxes.shape[1], device=boxes.device)
    shared = intersection(boxes[:, :, None], boxes[:, None]) * (real[:, None] & (order[:, None] != order))
    return shared.amax(2) / area(sides(boxes))
