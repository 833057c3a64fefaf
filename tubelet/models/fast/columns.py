"""What the columns of a stream's tensors mean. Times are in seconds, and boxes in the trunk's pixels."""

from typing import NamedTuple

import torch
from torch import Tensor

# Fang, Figure 1, and SUSPENDED for a track that a suspected scene cut may have ended.
# Zero is inactive, so that a table of zeros is empty.
INACTIVE, INITIALISED, TRACKED, LOST, SUSPENDED = 0.0, 1.0, 2.0, 3.0, 4.0


class Life(NamedTuple):
    """The columns of `life`, each (B, N)."""

    stage: Tensor
    score: Tensor  # a running mean of the detector's
    strength: Tensor  # and of the same on the tracker's scale
    confirmation: Tensor  # rises with each good detection, and falls with a poor or a missing one
    confirmed: Tensor  # 1 once it has an id
    hits: Tensor  # detections in all
    misses: Tensor  # keyframes since the last one
    unseen: Tensor  # time since the last one, but for that in which it plainly stood where it was
    age: Tensor  # time since the first
    length: Tensor  # time from the first to the last
    disturbed: Tensor  # 1 if pixels in its box have changed since the last one
    covered: Tensor  # 1 if it was missed where another track was detected
    detection: Tensor  # on a keyframe, 1 more than its detection's place among those given; else 0
    label: Tensor
    group: Tensor


class Trail(NamedTuple):
    """The columns of a window, after the four of the box: each (B, N, T)."""

    forward: Tensor  # Track-RNN's confidence on the way from the past; 0 where the track had no box
    backward: Tensor  # and on the way back from the next keyframe
    detection: Tensor  # as in `Life`
    bridged: Tensor  # 1 on a detection and between two
    plausible: Tensor  # 1 where it may be shown, though not between two detections
    x: Tensor  # the centre that its last observation predicts
    y: Tensor
    keyframe: Tensor  # this and the rest are alike in all rows
    cut: Tensor  # 1 where a scene cut is suspected
    seconds: Tensor  # since the entry before
    frames: Tensor


class Scheduler(NamedTuple):
    """The columns of `scheduler`, each (B, 1)."""

    age: Tensor  # frames so far, up to a limit
    phase: Tensor  # the frame's number, modulo one that every usual stride divides
    interval: Tensor  # the usual time between frames
    gap: Tensor  # frames since the last keyframe
    held: Tensor  # frames since clip mode last gave any out
    release: Tensor  # 1 if it should now
    need: Tensor  # a keyframe is due at 1
    credit: Tensor  # keyframes that the budget still allows
    reserve: Tensor  # keyframes saved up for sudden motion
    tempo: Tensor  # the logarithm of how much faster than usual things happen
    calm: Tensor  # time since anything moved
    untracked: Tensor  # the usual number of moving cells outside all tracks
    unexplained: Tensor  # 1 if there have been any since the last keyframe


def read_life(life: Tensor) -> Life:
    return Life(*life.unbind(-1))


def read_scheduler(scheduler: Tensor) -> Scheduler:
    return Scheduler(*scheduler.split(1, -1))


def read_window(window: Tensor) -> tuple[Tensor, Trail]:
    """window: (B, N, T, columns). Returns its boxes (B, N, T, 4) and its other columns."""
    return window[..., :4], Trail(*window[..., 4:].unbind(-1))


def write_window(boxes: Tensor, trail: Trail) -> Tensor:
    return torch.cat([boxes, torch.stack(trail, -1)], -1)


def in_view(life: Life) -> Tensor:
    """The tracks that the last keyframe detected."""
    return (life.stage == INITIALISED) | (life.stage == TRACKED)


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 at `low` and 1 at `high`."""
    return ((values - low) / (high - low)).clamp(0, 1)
