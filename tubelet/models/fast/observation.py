"""What a track keeps of its detections, to predict its box where the follower cannot.

An observation is (B, N, 9): the last detection's box, moved with the camera since; the centre's velocity in
pixels a second; the object's usual sides; and that velocity's variance. Distances are in units of the box's
`size`, so that nothing depends on how near an object is.
"""

import torch
from torch import Tensor

from tubelet.models.boxes import area, centres, corners, intersection, sides
from tubelet.models.fast.columns import ramp

COLUMNS = 9
FIRST_SPEED = 1.5  # the deviation of a new object's velocity, in sizes a second
JITTER = 0.07  # of a detection's centre
WANDER = 0.1  # the variance that a velocity gains in a second
SWERVE = 0.4  # the share of its way by which an object may suddenly turn aside
MOVING = 0.3  # sizes a second
SIDE_SECONDS = 0.25  # a detection this long after the last counts for half of the usual sides


def size(boxes: Tensor) -> Tensor:
    """boxes: (..., 4). Returns (..., 1)."""
    return area(sides(boxes))[..., None].sqrt().clamp(min=1)


def legible(boxes: Tensor) -> Tensor:
    """From 0, where boxes (..., 4) are too small for the trunk's cells to follow, to 1."""
    return ramp(size(boxes)[..., 0], 5.0, 8.0)


def at_edge(boxes: Tensor, extent: Tensor) -> Tensor:
    """(..., 4): which sides of each box touch the frame's. extent: (4,), its width and height twice."""
    return torch.cat([boxes[..., :2], extent[2:] - boxes[..., 2:]], -1) < 2


def has_left(observation: Tensor, seconds: Tensor, extent: Tensor) -> Tensor:
    """Whether an object's own motion should by now have taken its centre out of the frame (B, N)."""
    box, velocity = predict(observation, seconds), observation[..., 4:6]
    centre, brisk = centres(box), velocity.abs() > 0.3 * sides(box)
    out = ((centre < 0) & (velocity < 0)) | ((centre > extent[:2]) & (velocity > 0))
    return (out & brisk).float().sum(-1) > 0


def displacement(before: Tensor, after: Tensor, extent: Tensor) -> Tensor:
    """How far an object moved (..., 2). A side that the frame cuts off does not move with it."""
    free = 1.001 - (at_edge(before, extent) | at_edge(after, extent)).float()
    moves = (after - before) * free
    return (moves[..., :2] + moves[..., 2:]) / (free[..., :2] + free[..., 2:])


def is_moving(observation: Tensor) -> Tensor:
    return observation[..., 4:6].norm(dim=-1) > MOVING * size(observation[..., :4])[..., 0]


def first_observation(boxes: Tensor) -> Tensor:
    zero = torch.zeros_like(boxes[..., :1])
    return torch.cat([boxes, zero, zero, sides(boxes), zero + FIRST_SPEED**2], -1)


def predict(observation: Tensor, seconds: Tensor) -> Tensor:
    """The box (B, N, 4) at constant velocity, `seconds` (B, N) after the observation."""
    before, velocity, side, _ = observation.split([4, 2, 2, 1], -1)
    return corners(centres(before) + velocity * seconds[..., None], side)


def deviation(observation: Tensor, seconds: Tensor) -> Tensor:
    """Of that box's centre, in sizes (B, N). seconds: at the usual tempo."""
    way = observation[..., 4:6].norm(dim=-1) / size(observation[..., :4])[..., 0] * seconds.clamp(max=0.2)
    drift = (observation[..., 8] + WANDER * seconds / 3) * seconds**2
    return (4 * JITTER**2 + drift + (SWERVE * way) ** 2).sqrt()


def next_observation(
    observation: Tensor, boxes: Tensor, seconds: Tensor, tempo: Tensor, extent: Tensor
) -> Tensor:
    """A Kalman filter's update of the velocity, by boxes (B, N, 4) seen `seconds` (B, N) later."""
    before, velocity, side, variance = observation.split([4, 2, 2, 1], -1)
    seconds, tempo = seconds.clamp(min=1e-3)[..., None], tempo[..., None]
    usual = seconds * tempo
    innovation = displacement(before, boxes, extent) / seconds - velocity
    variance, noise = variance + WANDER * usual, 2 * (JITTER / usual) ** 2
    # A turn or a bounce makes the old velocity worthless.
    squared = (innovation / (size(boxes) * tempo)).square().sum(-1, keepdim=True)
    excess = (squared - 6 * (variance + noise)).clamp(min=0)
    gain = (variance + excess) / (variance + excess + noise)
    cut = at_edge(before, extent).float()
    share = torch.maximum(usual / (usual + SIDE_SECONDS), torch.maximum(cut[..., :2], cut[..., 2:]))
    side = side + (sides(boxes) - side) * share
    return torch.cat([boxes, velocity + gain * innovation, side, gain * noise + 0.25 * excess], -1)


def crowding(boxes: Tensor, real: Tensor) -> Tensor:
    """The largest share of each box (B, D, 4) that one other covers, among those that are `real` (B, D)."""
    order = torch.arange(boxes.shape[1], device=boxes.device)
    shared = intersection(boxes[:, :, None], boxes[:, None]) * (real[:, None] & (order[:, None] != order))
    return shared.amax(2) / area(sides(boxes))
