"""From a detector's output to the detections worth associating."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tubelet.models.boxes import sides
from tubelet.models.table import best_first, read_options, take

WEAK = 16  # a detection continues a track from this power of min_score on, or half of it if that is more
# Classes that detectors mistake for each other. A track may hold any of a group, and takes their vote.
LOOK_ALIKES = (
    ("car", "truck", "bus", "train", "boat"),
    ("bicycle", "motorcycle"),
    ("cat", "dog", "horse", "sheep", "cow", "bear"),
    ("backpack", "handbag", "suitcase"),
    ("chair", "couch"),
)


def class_groups(labels: Sequence[str]) -> Tensor:
    """For each class, the first class of its group."""
    groups = [next((group for group in LOOK_ALIKES if label in group), (label,)) for label in labels]
    return torch.tensor([groups.index(group) for group in groups])


class Screen(nn.Module):
    """Zeroes the scores of weak and empty detections, and of those that no wanted class could claim."""

    groups: Tensor
    kin: Tensor
    extent: Tensor

    def __init__(self, labels: Sequence[str], height: int, width: int) -> None:
        super().__init__()
        groups = class_groups(labels)
        self.register_buffer("groups", groups, persistent=False)
        self.register_buffer("kin", (groups[:, None] == groups).float(), persistent=False)
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def forward(
        self, boxes: Tensor, scores: Tensor, classes: Tensor, options: Tensor, wanted: Tensor
    ) -> tuple[Tensor, ...]:
        """boxes: (B, D, 4) corners from 0 to 1; wanted: (B, classes), 1 or 0.

        Returns the boxes in the trunk's pixels, the scores, and the groups (B, D).
        """
        boxes = boxes.clamp(0, 1) * self.extent
        min_score = read_options(options).min_score
        # A detector whose scores crowd near 1 needs a high min_score, and its weak detections lie near 1 too.
        keep = scores >= torch.maximum(min_score**WEAK, min_score / 2)
        keep = keep & ((wanted @ self.kin).gather(1, classes) > 0) & (sides(boxes).amin(-1) > 0.1)
        return boxes, torch.where(keep, scores, 0.0), self.groups[classes]


class Rank(nn.Module):
    """Puts the best detections first, and counts those that have a score. Last come their former places."""

    def forward(self, boxes: Tensor, scores: Tensor, classes: Tensor) -> tuple[Tensor, ...]:
        order = best_first((scores * 4096).ceil())
        return (
            take(boxes, order),
            take(scores, order),
            take(classes, order),
            (scores > 0).sum(1, keepdim=True),
            order,
        )
