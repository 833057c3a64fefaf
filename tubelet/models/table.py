"""What all tables of tracks share: a stream's options, and picking and ordering rows."""

from typing import NamedTuple

import torch
from torch import Tensor


class Options(NamedTuple):
    """The columns of `options` in the `fast` preset, each (B, 1)."""

    min_score: Tensor
    every: Tensor  # frames from one keyframe to the next; 0 to decide as the video goes
    budget: Tensor  # the most keyframes a frame, where `every` is 0; or 0 for no cap
    following: Tensor  # 1 if the boxes are the user's and no detector will confirm them
    start_score: Tensor  # this and the next two are the detections' policy
    keep_score: Tensor
    keyframe_rate: Tensor
    effort: Tensor
    max_age: Tensor  # seconds
    min_length: Tensor  # seconds


def read_options(options: Tensor) -> Options:
    return Options(*options.split(1, -1))


def take(values: Tensor, rows: Tensor) -> Tensor:
    """values: (B, N, ...); rows: (B, ...) indices into N. Whole rows are copied, which is fast everywhere."""
    first = torch.arange(values.shape[0], device=rows.device) * values.shape[1]
    flat = (rows + first[(..., *[None] * (rows.dim() - 1))]).flatten()
    return values.flatten(0, 1).index_select(0, flat).reshape(*rows.shape, *values.shape[2:])


def best_first(keys: Tensor) -> Tensor:
    """The order (B, N) of whole-numbered keys. Ties keep their places, on every back end."""
    count = keys.shape[1]
    return (keys * 2048 - torch.arange(count, device=keys.device)).topk(count, 1).indices


def running_sum(values: Tensor, backwards: bool = False) -> Tensor:
    """Along the last axis. CumSum would be a loop in TensorRT 10.3, which a CUDA graph cannot capture."""
    places = torch.arange(values.shape[-1], device=values.device)
    return values @ (places[:, None] >= places if backwards else places[:, None] <= places).to(values.dtype)
