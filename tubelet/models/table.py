"""A stream's table of tracks: what its columns mean, and the thresholds that act on them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# Fang, Figure 1. Zero is inactive, so that a table of zeros is empty.
INACTIVE, INITIALISED, TRACKED, LOST = 0.0, 1.0, 2.0, 3.0


@dataclass(frozen=True)
class Thresholds:
    duplicate_iou: float = 0.7  # of NMS
    min_affinity: float = -1.0  # the logit needed to continue a track: under 0, as a refusal costs an id too
    trust: float = 0.5  # the share of a followed box in its merger with a detection, one frame on
    fading: float = 0.9  # what each further frame leaves of that share
    patience: float = 3.0  # seconds for which a lost track can be found again
    hold: int = 20  # frames that clip mode keeps open after a keyframe


class Life(NamedTuple):
    """The columns of `life`, each (B, N)."""

    stage: Tensor
    score: Tensor  # a running mean of the detector's
    hits: Tensor  # detections in all
    misses: Tensor  # keyframes since the last one
    unseen: Tensor  # frames since the last one
    unseen_seconds: Tensor
    belief: Tensor  # rises with each strong detection and may fall with a poor one; shown while over 0


class Trail(NamedTuple):
    """The columns of a window, after the four of the box: each (B, N, T)."""

    forward: Tensor  # Track-RNN's confidence on the way from the past; 0 where the track had no box
    backward: Tensor  # and on the way back from the next keyframe
    agreement: Tensor  # the IoU of the two
    score: Tensor  # of the track's detection on this frame, or 0
    bridged: Tensor  # 1 on a detection and between two
    plausible: Tensor  # 1 where bridged, and up to the next keyframe before and after
    keyframe: Tensor
    cut: Tensor  # 1 on the first frame of a new scene


class Options(NamedTuple):
    """The columns of `options`, each (B, 1)."""

    min_score: Tensor
    every: Tensor  # frames from one keyframe to the next; 0 to decide as the video goes
    budget: Tensor  # keyframes a frame, where `every` is 0
    following: Tensor  # 1 if the boxes are the user's and no detector will confirm them


def read_life(life: Tensor) -> Life:
    return Life(*life.unbind(-1))


def read_options(options: Tensor) -> Options:
    return Options(*options.split(1, -1))


def read_window(window: Tensor) -> tuple[Tensor, Trail]:
    """window: (B, N, T, 12). Returns its boxes (B, N, T, 4) and its other columns."""
    return window[..., :4], Trail(*window[..., 4:].unbind(-1))


def write_window(boxes: Tensor, trail: Trail) -> Tensor:
    return torch.cat([boxes, torch.stack(trail, -1)], -1)


def take(values: Tensor, rows: Tensor) -> Tensor:
    """values: (B, N, ...); rows: (B, ...) indices into N. Whole rows are copied, which is fast everywhere."""
    first = torch.arange(values.shape[0], device=rows.device) * values.shape[1]
    flat = (rows + first[(..., *[None] * (rows.dim() - 1))]).flatten()
    return values.flatten(0, 1).index_select(0, flat).reshape(*rows.shape, *values.shape[2:])


def best_first(keys: Tensor) -> Tensor:
    """The order (B, N) of whole-numbered keys. Ties keep their places, on every back end."""
    count = keys.shape[1]
    return (keys * 2048 - torch.arange(count, device=keys.device)).topk(count, 1).indices
