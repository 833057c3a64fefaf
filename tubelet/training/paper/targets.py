"""Which boxes are trained on, and towards what."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tubelet.media.mot import Rows
from tubelet.models.boxes import area, encode, intersection, iou, move, sides
from tubelet.models.paper.heads import DELTA_STD
from tubelet.training.paper.video import Truth

POSITIVE_IOU = 0.5
OCCLUDED_SHARE = 0.5
PAN_SPREAD = (0.15, 0.15, 0.08, 0.08)


def nearest(boxes: Tensor, true_boxes: Tensor) -> tuple[Tensor, Tensor]:
    """For each of boxes (N, 4), its best IoU with true_boxes (M, 4) and that box's row; 0 and 0 if M is 0."""
    overlap, rows = functional.pad(iou(boxes[:, None], true_boxes), (0, 1)).max(1)
    return overlap, rows


def sample(
    positive: Tensor, negative: Tensor, count: int, share: float, random: np.random.Generator
) -> Tensor:
    """At most `count` rows, from two masks (N,): up to `share` of them positive, and the rest negative."""
    chosen = random.permutation(np.flatnonzero(positive.cpu()))[: max(round(count * share), 1)]
    rest = random.permutation(np.flatnonzero(negative.cpu()))[: count - len(chosen)]
    return torch.from_numpy(np.concatenate([chosen, rest])).to(positive.device)


def scatter(boxes: Tensor, spread: tuple[float, ...], random: np.random.Generator) -> Tensor:
    """Moves boxes (..., 4) at random, some little and some far. spread: of each part of a movement."""
    movements = random.normal(0, spread, boxes.shape) * random.uniform(0.2, 1.5, (*boxes.shape[:-1], 1))
    return move(boxes, boxes.new_tensor(movements))


def panned(anchors: Tensor, paths: Tensor, stride: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A steady pan and zoom, with no new feature map: to pool elsewhere is to move the picture the other way.

    Returns where to pool anchors (N, 4) on each frame (N, T, 4), and paths (N, T, 4) as they then appear.
    """
    times = torch.linspace(0, 1, paths.shape[1], device=paths.device)[:, None]
    views = anchors[:, None].lerp(scatter(anchors, PAN_SPREAD, random)[:, None], times)
    views = (views / stride + 0.5).floor() * stride  # as pooling rounds them
    cells = views + views.new_tensor([0, 0, stride, stride])
    return views, move(cells[:, :1], encode(cells, paths))


def wanted(boxes: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """For boxes (N, T, 4): their classes (N, T), -1 for background, and the movements to their objects."""
    true_boxes = functional.pad(truth.boxes, (0, 0, 0, 0, 0, 1))
    overlap, rows = iou(boxes[:, None], true_boxes).max(1)
    classes = torch.where(overlap > POSITIVE_IOU, functional.pad(truth.classes, (0, 1))[rows], -1)
    return classes, encode(boxes, true_boxes.take_along_dim(rows[..., None], 0))


def detection_losses(logits: Tensor, found: Tensor, classes: Tensor, movements: Tensor) -> dict[str, Tensor]:
    """Fast R-CNN's losses: from what `Heads` says of some boxes, and what is `wanted` of them."""
    positive = classes >= 0
    errors = found[positive][torch.arange(int(positive.sum())), classes[positive]] - movements[positive]
    return {
        "class": functional.cross_entropy(logits.flatten(0, -2), classes.flatten() % logits.shape[-1]),
        "box": smooth_l1(errors / errors.new_tensor(DELTA_STD)) / classes.numel(),
    }


def smooth_l1(errors: Tensor, below: float = 1.0) -> Tensor:
    """Kang et al., Eq. 6, summed. below: where it is quadratic."""
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum", beta=below)


def true_movements(paths: Tensor) -> Tensor:
    """Kang et al., section 3.3: from objects' boxes (N, T, 4), their movements (N, T - 1, 4)."""
    return encode(paths[:, :1], paths[:, 1:])


def starts(truth: Rows, length: int) -> np.ndarray:
    """The first frame of every stretch of `length` over which one object is labelled throughout."""
    order = np.lexsort((truth.frames, truth.ids))
    first, last = order[: max(len(order) - length + 1, 0)], order[length - 1 :]
    whole = (truth.ids[first] == truth.ids[last]) & (truth.frames[last] - truth.frames[first] == length - 1)
    return truth.frames[first[whole]]


def occluded(path: Tensor, others: Tensor) -> Tensor:
    """(T,): where one of others (N, T, 4) stands nearer, and so lower, and covers most of path (T, 4)."""
    covered = intersection(path, others) / area(sides(path))
    return ((covered > OCCLUDED_SHARE) & (others[..., 3] > path[..., 3])).any(0)
