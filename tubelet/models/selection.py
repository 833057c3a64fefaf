"""From a detector's output to the detections worth associating."""

import torch
from torch import Tensor

from tubelet.models.boxes import centres, sides
from tubelet.models.table import best_first, read_options, take
from tubelet.models.wiring import NamedStage

STRONGEST = 2.0


def strength(scores: Tensor, options: Tensor) -> Tensor:
    """Any detector's scores (B, ...) on the tracker's scale: 0 starts a track, and -1 just continues one.

    It is the logit, from `min_score`, in units of the way from the detector's keep score to its start score.
    """
    chosen = read_options(options)
    odds, least, start, keep = (
        (each.clamp(1e-5, 1 - 1e-5) / (1 - each.clamp(1e-5, 1 - 1e-5))).log()
        for each in (scores.flatten(1), chosen.min_score, chosen.start_score, chosen.keep_score)
    )
    return ((odds - least) / (start - keep).clamp(min=0.1)).clamp(-STRONGEST, STRONGEST).view_as(scores)


def by_class(table: Tensor, classes: Tensor) -> Tensor:
    """table: (B, classes, ...). No id reads past it, even in a row that is not in use."""
    return take(table, classes.long().clamp(0, table.shape[1] - 1))


def within(points: Tensor, polygons: Tensor) -> Tensor:
    """Whether each point (B, D, 2) lies in any of the polygons (B, P, corners, 2), by the even-odd rule."""
    x, y = points[:, :, None, None].unbind(-1)
    x0, y0 = polygons[:, None].unbind(-1)
    x1, y1 = torch.cat([polygons[:, :, 1:], polygons[:, :, :1]], 2)[:, None].unbind(-1)
    to_the_left = ((x - x0) * (y1 - y0) - (y - y0) * (x1 - x0)) * (y1 - y0) < 0
    halves = 0.5 * (((y0 > y) ^ (y1 > y)) & to_the_left).float().sum(-1)
    return (halves - halves.floor()).sum(-1) > 0


class ScoreFilter(NamedStage):
    """Zeroes the scores of weak, empty and ignored detections, and of those in no wanted group."""

    outputs = ("det_boxes", "det_scores", "det_classes", "det_groups")
    extent: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def forward(
        self,
        det_boxes: Tensor,
        det_scores: Tensor,
        det_classes: Tensor,
        class_table: Tensor,
        ignore: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """det_boxes: (B, D, 4) corners from 0 to 1, which become the trunk's pixels; ignore: likewise.

        class_table: (B, classes, 3), what each is reported as, its group, and 1 if that group is wanted.
        """
        boxes = det_boxes.clamp(0, 1)
        reported, groups, wanted = by_class(class_table, det_classes).unbind(-1)
        keep = (strength(det_scores, options) >= -1.001) & (wanted > 0) & ~within(centres(boxes), ignore)
        keep = keep & (sides(boxes * self.extent).amin(-1) > 0.1)
        return self.named(
            det_boxes=boxes * self.extent,
            det_scores=torch.where(keep, det_scores, 0.0),
            det_classes=reported,
            det_groups=groups,
        )


class Rank(NamedStage):
    """Puts the best detections first, and counts those that have a score."""

    outputs = ("det_boxes", "det_scores", "det_classes", "count", "det_indices")

    def forward(self, det_boxes: Tensor, det_scores: Tensor, det_classes: Tensor) -> tuple[Tensor, ...]:
        order = best_first((det_scores * 4096).ceil())
        return self.named(
            det_boxes=take(det_boxes, order),
            det_scores=take(det_scores, order),
            det_classes=take(det_classes, order),
            count=(det_scores > 0).sum(1, keepdim=True),
            det_indices=order,
        )
