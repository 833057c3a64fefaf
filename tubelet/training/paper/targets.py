"""Which boxes are trained on, and towards what."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tubelet.media.mot import Rows
from tubelet.models.boxes import area, encode, intersection, iou, sides
from tubelet.models.paper.heads import DELTA_STD
from tubelet.training.paper.video import Truth

POSITIVE_IOU = 0.5
OCCLUDED_SHARE = 0.5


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


def detection_losses(logits: Tensor, movements: Tensor, boxes: Tensor, truth: Truth) -> Tensor:
    """Fast R-CNN's losses of class and box (2,), summed over boxes (N, 4), from what `Heads` says of them."""
    overlap, rows = nearest(boxes, truth.boxes)
    positive = overlap > POSITIVE_IOU
    classes, rows = torch.full_like(rows, logits.shape[-1] - 1), rows[positive]
    classes[positive] = truth.classes[rows]
    errors = movements[positive, classes[positive]] - encode(boxes[positive], truth.boxes[rows])
    box_loss = smooth_l1(errors / errors.new_tensor(DELTA_STD))
    return torch.stack([functional.cross_entropy(logits, classes, reduction="sum"), box_loss])


def smooth_l1(errors: Tensor) -> Tensor:
    """Kang et al., Eq. 6, summed."""
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum")


def true_movements(paths: Tensor) -> Tensor:
    """Kang et al., section 3.3: from objects' boxes (N, T, 4), their movements (N, T - 1, 4)."""
    return encode(paths[:, :1], paths[:, 1:])


def runs(truth: Rows, length: int) -> np.ndarray:
    """(N, length) rows of `truth`: every stretch over which one object is labelled in each frame."""
    order = np.lexsort((truth.frames, truth.ids))
    rows = order[np.arange(max(len(order) - length + 1, 0))[:, None] + np.arange(length)]
    first, last = rows[:, 0], rows[:, -1]
    return rows[
        (truth.ids[first] == truth.ids[last]) & (truth.frames[last] - truth.frames[first] == length - 1)
    ]


def occluded(box: Tensor, true_boxes: Tensor) -> Tensor:
    """Whether an object that stands nearer, and so lower in the picture, covers most of box (4,)."""
    covered = intersection(box, true_boxes) / area(sides(box))
    return ((covered > OCCLUDED_SHARE) & (true_boxes[:, 3] > box[3])).any()
