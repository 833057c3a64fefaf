"""Which detection continues which track."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres, corners, encode, iou, sides
from tubelet.models.fast.sighting import crowding, reckon
from tubelet.models.fast.track_rnn import Recognise
from tubelet.models.matching import mutual_best
from tubelet.models.selection import class_groups
from tubelet.models.table import INACTIVE, LOST, Thresholds, read_life, read_options, read_window, take

SHORTLIST = 4  # detections that each track considers closely
RULE, RULE_BIAS = {"agreement": 7.0, "reckoning": 3.0, "alike": 3.0, "strong": 1.5, "lost": -0.5}, -7.0


class Clues(NamedTuple):
    """What speaks for a track and a detection being one object. None depends on class or size in pixels."""

    agreement: Tensor  # of the two tubelets, over the frames on which both were sure
    overlap: Tensor  # with the follower's box
    reckoning: Tensor  # overlap with the box from dead reckoning
    distance: Tensor  # from that box
    wider: Tensor  # or narrower
    taller: Tensor  # or shorter
    alike: Tensor  # Track-RNN's verdict on the looks
    likeness: Tensor  # the same, on a scale that tells the extremes apart
    strong: Tensor  # the detection could start a track
    crowded: Tensor
    sure: Tensor  # the follower's confidence
    lost: Tensor
    away: Tensor  # time since the last detection
    young: Tensor


def loose_iou(a: Tensor, b: Tensor, slack: Tensor | float) -> Tensor:
    """The IoU of boxes enlarged by `slack`, which still ranks boxes that barely touch."""
    return iou(corners(centres(a), sides(a) * slack), corners(centres(b), sides(b) * slack))


class Trace(nn.Module):
    """One frame of the detections' way back: (B, D, 1, 5), the box and its confidence."""

    def forward(self, boxes: Tensor, status: Tensor) -> tuple[Tensor]:
        return (torch.cat([boxes, status[..., 3:].clamp(min=1e-3)], -1)[:, :, None],)


class Affinity(nn.Module):
    """From the clues of a pair to the logit that they are one object. Untrained, it weighs them by a rule."""

    rule: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rule", torch.tensor([RULE.get(name, 0.0) for name in Clues._fields]), False)
        self.hidden, self.read = nn.Linear(len(Clues._fields), 24), nn.Linear(24, 1)
        for parameter in self.read.parameters():
            nn.init.zeros_(parameter)

    def forward(self, clues: Tensor) -> Tensor:
        return (clues * self.rule).sum(-1) + RULE_BIAS + self.read(self.hidden(clues).tanh())[..., 0]


class Compare(nn.Module):
    """Sets each track's tubelet beside the tubelets traced back from the nearest detections."""

    groups: Tensor

    def __init__(self, recognise: Recognise, labels: tuple[str, ...]) -> None:
        super().__init__()
        self.recognise = recognise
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
        det_templates: Tensor,
        scores: Tensor,
        classes: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """window: (B, N, T, 12) and backward: (B, D, T, 5) end on the keyframe; in live mode T is 1.

        Returns each track's shortlist (B, N, SHORTLIST), with -1 for no detection; the `Clues` of each pair
        (B, N, SHORTLIST, clues); and how crowded each detection is (B, D).
        """
        track, (path, trail) = read_life(life), read_window(window)
        box, found = path[:, :, -1], backward[:, :, -1, :4]
        # A follower can stick to what passed in front of its object; dead reckoning cannot.
        reckoned = reckon(sighting, track.unseen)
        allowed = self.groups[votes.argmax(-1)][:, :, None] == self.groups[classes][:, None]
        allowed = allowed & (track.stage != INACTIVE)[:, :, None] & (scores > 0)[:, None]
        nearness = torch.maximum(*(loose_iou(b[:, :, None], found[:, None], 3.0) for b in (box, reckoned)))
        order = torch.arange(found.shape[1], device=found.device)
        near, shortlist = (nearness * allowed - 1e-6 * order).topk(SHORTLIST, -1)

        traced, reckoned = take(backward, shortlist), reckoned[:, :, None]
        candidates, strong = traced[:, :, :, -1, :4], scores >= read_options(options).min_score
        weights = (trail.forward[:, :, None] * traced[..., 4]).sqrt()
        along = (loose_iou(path[:, :, None], traced[..., :4], 1.3) * weights).sum(-1)
        (looks,) = self.recognise(take(det_templates[:, :, 0], shortlist), templates, memory)
        seconds, off = track.unseen_seconds[..., None], encode(reckoned, candidates).abs()
        crowded, zero = crowding(found, strong), torch.zeros_like(near)
        clues = Clues(
            along / (weights.sum(-1) + 1e-6),
            iou(box[:, :, None], candidates),
            loose_iou(reckoned, candidates, 1.3 + seconds.clamp(max=1.5)[..., None]),
            off[..., :2].amax(-1).tanh(),
            (2 * off[..., 2]).tanh(),
            (3 * off[..., 3]).tanh(),
            looks.sigmoid(),
            (looks / 6).tanh(),
            take(strong, shortlist).float(),
            take(crowded, shortlist),
            zero + trail.forward[:, :, -1:],
            zero + (track.stage == LOST)[..., None],
            zero + seconds.tanh(),
            zero + 1 / track.hits.clamp(min=1)[..., None],
        )
        return torch.where(near > 0, shortlist, -1), torch.stack(clues, -1), crowded


class Match(nn.Module):
    def __init__(self, affinity: Affinity, thresholds: Thresholds) -> None:
        super().__init__()
        self.affinity, self.thresholds = affinity, thresholds

    def forward(
        self, shortlist: Tensor, clues: Tensor, boxes: Tensor, status: Tensor, life: Tensor, found: Tensor
    ) -> tuple[Tensor, ...]:
        """Returns each track's detection (B, N), or -1; its corrected box; which of `found` are taken (B, D);
        and zeros (B, N), which is how many frames each track has still to report unless `Fuse` says more.
        """
        margin = (self.affinity(clues) - self.thresholds.min_affinity).relu()
        order = torch.arange(found.shape[1], device=found.device)
        matches = mutual_best((margin[..., None] * (shortlist[..., None] == order)).sum(2))
        matched, partner = matches.sum(2) > 0, matches.argmax(2)
        detected = take(found, partner)
        # The detector's boxes jitter, so a follower that was sure and agrees with it has a say.
        fading = self.thresholds.fading ** (read_life(life).unseen - 1)
        trust = self.thresholds.trust * fading * status[..., 3] * iou(boxes, detected)
        corrected = torch.where(matched[..., None], detected + trust[..., None] * (boxes - detected), boxes)
        return torch.where(matched, partner, -1), corrected, matches.sum(1), torch.zeros_like(trust)
