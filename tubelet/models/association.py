"""Which detection continues which track."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres, corners, iou, sides
from tubelet.models.selection import class_groups
from tubelet.models.table import INACTIVE, LOST, Thresholds, read_life, read_options, read_window, take
from tubelet.models.track_rnn import Recognise

SHORTLIST = 4  # detections that each track considers closely
ROUNDS = 4


def loose_iou(a: Tensor, b: Tensor, slack: Tensor | float) -> Tensor:
    """The IoU of boxes enlarged by `slack`, which still ranks boxes that barely touch."""
    return iou(corners(centres(a), sides(a) * slack), corners(centres(b), sides(b) * slack))


def mutual_best(affinity: Tensor) -> Tensor:
    """affinity: (B, N, D), over 0 for allowed pairs. Returns 1 for each match, at most one a row and column."""
    rows, columns = (torch.arange(size, device=affinity.device) for size in affinity.shape[1:])
    matches = torch.zeros_like(affinity)
    for _ in range(ROUNDS):
        mutual = (affinity.argmax(2, keepdim=True) == columns) & (
            affinity.argmax(1, keepdim=True) == rows[:, None]
        )
        found = (mutual & (affinity > 0)).float()
        matches = matches + found
        affinity = affinity * (1 - found.sum(2, keepdim=True)) * (1 - found.sum(1, keepdim=True))
    return matches


class Trace(nn.Module):
    """One frame of the detections' way back: (B, D, 1, 5), the box and its confidence."""

    def forward(self, boxes: Tensor, status: Tensor) -> tuple[Tensor]:
        return (torch.cat([boxes, status[..., 3:].clamp(min=1e-3)], -1)[:, :, None],)


class Match(nn.Module):
    """Compares each track's tubelet with the tubelets traced back from the nearest detections."""

    groups: Tensor

    def __init__(self, recognise: Recognise, labels: tuple[str, ...], thresholds: Thresholds) -> None:
        super().__init__()
        self.recognise, self.thresholds = recognise, thresholds
        self.register_buffer("groups", class_groups(labels), persistent=False)

    def forward(
        self,
        window: Tensor,
        templates: Tensor,
        memory: Tensor,
        life: Tensor,
        sighting: Tensor,
        votes: Tensor,
        backward: Tensor,
        found_templates: Tensor,
        scores: Tensor,
        classes: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """window: (B, N, T, 12) and backward: (B, D, T, 5) end on the keyframe; in live mode T is 1.

        Returns each track's detection (B, N), or -1; its corrected box; which detections are taken (B, D);
        and zeros (B, N), which is how many frames each track has still to report unless `Fuse` says more.
        """
        track, (path, trail) = read_life(life), read_window(window)
        box, found = path[:, :, -1], backward[:, :, -1, :4]
        # A follower can stick to what passed in front of its object; dead reckoning cannot.
        reckoned = corners(
            centres(sighting[..., :4]) + sighting[..., 4:] * track.unseen[..., None], sides(sighting[..., :4])
        )
        allowed = self.groups[votes.argmax(-1)][:, :, None] == self.groups[classes][:, None]
        allowed = allowed & (track.stage != INACTIVE)[:, :, None] & (scores > 0)[:, None]
        nearness = torch.maximum(*(loose_iou(b[:, :, None], found[:, None], 3.0) for b in (box, reckoned)))
        order = torch.arange(found.shape[1], device=found.device)
        near, shortlist = (nearness * allowed - 1e-6 * order).topk(SHORTLIST, -1)

        traced = take(backward, shortlist)
        weights = (trail.forward[:, :, None] * traced[..., 4]).sqrt()
        agreement = (loose_iou(path[:, :, None], traced[..., :4], 1.3) * weights).sum(-1) / (
            weights.sum(-1) + 1e-6
        )
        candidates = traced[:, :, :, -1, :4]
        slack = 1.3 + track.unseen_seconds.clamp(max=1.5)[..., None, None]
        reckoning = loose_iou(reckoned[:, :, None], candidates, slack)
        (looks,) = self.recognise(take(found_templates[:, :, 0], shortlist), templates, memory)
        strong = take(scores >= read_options(options).min_score, shortlist)
        affinity = (
            0.7 * agreement
            + 0.3 * reckoning
            + 0.3 * (looks.sigmoid() - 0.5)
            - 0.15 * (~strong)
            - 0.05 * (track.stage == LOST)[..., None]
        )
        affinity = torch.where((near > 0) & (affinity > self.thresholds.min_affinity), affinity, 0.0)

        matches = mutual_best((affinity[..., None] * (shortlist[..., None] == order)).sum(2))
        matched, partner = matches.sum(2) > 0, matches.argmax(2)
        detected = take(found, partner)
        # The detector's boxes jitter, so a follower that was sure and agrees with it has a say.
        trust = (
            self.thresholds.trust * 0.9 ** (track.unseen - 1) * trail.forward[:, :, -1] * iou(box, detected)
        )
        corrected = torch.where(matched[..., None], detected + trust[..., None] * (box - detected), box)
        return torch.where(matched, partner, -1), corrected, matches.sum(1), torch.zeros_like(trust)
