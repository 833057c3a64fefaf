"""From a clip's classified tubelets to tracks. Kang et al. stop at boxes, so the ids are this project's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.models.boxes import centres, iou, move, sides
from tubelet.models.fast.association import PairFeatures, affinity, loose_iou
from tubelet.models.fast.observation import size
from tubelet.models.matching import mutual_best
from tubelet.models.paper.clip import read_options
from tubelet.models.paper.dense import first_frames
from tubelet.models.paper.heads import DUPLICATE_IOU, WEAKEST
from tubelet.models.table import best_first, running_sum, take

CONTINUING = 0.2  # the mean score that a tubelet needs to continue a track
DRIFT = 0.15  # the deviation of a tubelet's last box from its object, in sizes
UNSEEN_APPEARANCE = 2.0  # the logit that the affinity gets wherever looks cannot be compared
ROUNDS = 8  # of suppression, which is exact unless a longer chain of tubelets overlaps


class Label(nn.Module):
    """Gives each tubelet its likeliest class, and refines its boxes as that class's head says."""

    def forward(
        self, window: Tensor, logits: Tensor, movements: Tensor, extent: Tensor, *boxes: Tensor
    ) -> tuple[Tensor, ...]:
        """Returns boxes from 0 to 1 (B, N, T, 4), their scores (B, N, T), and the classes (B, N)."""
        chances = logits.softmax(-1)[..., :-1]
        classes = chances.sum(2).argmax(-1)
        chosen = (classes[..., None] == torch.arange(chances.shape[-1], device=classes.device))[:, :, None]
        refined = move(first_frames(boxes, window), (movements * chosen[..., None]).sum(3))
        scale = torch.cat([extent, extent], -1)[:, None, None].clamp(min=1)
        return (refined / scale).clamp(0, 1), (chances * chosen).sum(3), classes


class Link(nn.Module):
    """Drops duplicate tubelets. Each other continues the track that ended where it starts, or begins one."""

    def forward(
        self,
        tubelets: Tensor,
        chances: Tensor,
        classes: Tensor,
        anchors: Tensor,
        ends: Tensor,
        ids: Tensor,
        last_id: Tensor,
        extent: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """ends: (B, N, 5), the last box and the class of each of `ids`.

        Returns each tubelet's id (B, N), or 0, and the last id.
        """
        min_score, scores = read_options(options).min_score, chances.mean(2)
        scale = torch.cat([extent, extent], -1)[:, None]
        tubelets, last = tubelets * scale[:, None], ends[..., :4] * scale
        kept = _leaders(
            tubelets, scores, classes, (anchors[..., 4] > 0) & (scores >= min_score.clamp(max=CONTINUING))
        )
        margin = affinity(_pairs(tubelets[:, :, None, 0], scores[:, :, None], last[:, None])).relu()
        allowed = kept[:, :, None] & (ids > 0)[:, None] & (classes[:, :, None] == ends[:, None, :, 4])
        matches = mutual_best(margin * allowed)
        matched = matches.sum(2) > 0
        new = kept & ~matched & (scores >= min_score)
        numbers = last_id + running_sum(new.float()).long()
        return torch.where(matched, take(ids, matches.argmax(2)), numbers * new), numbers[:, -1:]


def _pairs(first: Tensor, scores: Tensor, last: Tensor) -> PairFeatures:
    """On the frame that two clips share, a new tubelet's first box is a detection of a track's last one."""
    agreement, ratio = loose_iou(last, first, 1.3), (sides(first) / sides(last)).log().abs()
    zero = torch.zeros_like(agreement)
    return PairFeatures._make([zero] * len(PairFeatures._fields))._replace(
        agreement=agreement,
        sure=zero + 1,
        distance=((centres(first) - centres(last)) / (DRIFT * size(last))).norm(dim=-1),
        deviation=zero + DRIFT,
        wider=ratio[..., 0],
        taller=ratio[..., 1],
        appearance=zero + UNSEEN_APPEARANCE,
        strength=zero + scores,
        confirmed=zero + 1,
    )


def _leaders(tubelets: Tensor, scores: Tensor, classes: Tensor, eligible: Tensor) -> Tensor:
    """Greedy NMS of whole tubelets, by their mean IoU: (B, N)."""
    index = torch.arange(scores.shape[1], device=scores.device)
    mine, theirs = scores[:, :, None], scores[:, None]
    beats = (mine > theirs) | ((mine == theirs) & (index[:, None] < index))
    close = iou(tubelets[:, :, None], tubelets[:, None]).mean(3) > DUPLICATE_IOU
    suppresses, kept = (beats & close & (classes[:, :, None] == classes[:, None])).float(), eligible
    for _ in range(ROUNDS):
        kept = eligible & ((kept.float()[:, None] @ suppresses)[:, 0] == 0)
    return kept


class Renew(nn.Module):
    """The next table. Row i holds the i-th track of the finished clip and, apart from it, the i-th anchor."""

    def forward(
        self, tubelets: Tensor, chances: Tensor, classes: Tensor, ids: Tensor, backward: Tensor
    ) -> tuple[Tensor, ...]:
        """Returns count (B, 1), ids, the objects (B, N + D, T, 7), ready (B, 1), ends and anchors."""
        found = backward[:, :, -1]
        shown = (ids > 0)[..., None] & (chances > WEAKEST) & (sides(tubelets * 1024).amin(-1) > 0.1)
        columns = [chances, torch.zeros_like(chances) + classes[..., None], shown.float()]
        objects, order = torch.cat([tubelets, torch.stack(columns, -1)], -1), best_first((ids > 0).float())
        objects = functional.pad(take(objects, order), (0, 0, 0, 0, 0, found.shape[1]))
        count = torch.maximum((ids > 0).sum(1, keepdim=True), (found[..., 4] > 0).sum(1, keepdim=True))
        return (
            count,
            functional.pad(take(ids, order), (0, found.shape[1])),
            objects,
            torch.zeros_like(count) + (tubelets.shape[2] - 1),  # the keyframe is the next clip's too
            torch.cat([objects[:, :, -1, :4], objects[:, :, -1, 5:6]], -1),
            functional.pad(found, (0, 0, 0, ids.shape[1])),
        )


class Show(nn.Module):
    def forward(self, window: Tensor, wanted: Tensor) -> tuple[Tensor]:
        """Hides the objects (B, N, T, 7) whose class is not wanted (B, classes)."""
        classes = window[..., 5:6] == torch.arange(wanted.shape[1], device=wanted.device)
        return (
            torch.cat(
                [window[..., :6], window[..., 6:] * (classes * wanted[:, None, None]).sum(-1, True)], -1
            ),
        )
