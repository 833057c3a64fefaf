"""Moves tracks through the four life stages (Fang, Figure 1), and starts new ones."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import area, centres, intersection, iou, sides
from tubelet.models.fast.follower import HISTORY, Follower, choose, renew
from tubelet.models.fast.sighting import first_sighting, next_sighting
from tubelet.models.table import (
    INACTIVE,
    INITIALISED,
    LOST,
    TRACKED,
    Life,
    Thresholds,
    best_first,
    read_life,
    read_options,
    take,
)

ASTRAY_IOU = 0.4  # a follower this far from its detection has learnt a wrong velocity
# Where scores crowd near 1, a lucky one starts a track on a false alarm, and poor ones keep it in view.
# So a poor score costs belief, until the track is established. At a min_score of 0.9 none is poor.
LENIENCE, POOR_COST, LEAST_BELIEF, ESTABLISHED = 50, 0.375, -0.5, 8.0
CROWDED = 0.3  # of a detection, covered by another
NESTED = 0.85  # a detection that lies this far inside a better one of its class is a part of it


class Update(nn.Module):
    """Applies a keyframe's matches to the tracks."""

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__()
        self.patience = thresholds.patience

    def forward(
        self,
        boxes: Tensor,
        history: Tensor,
        status: Tensor,
        templates: Tensor,
        memory: Tensor,
        life: Tensor,
        sighting: Tensor,
        votes: Tensor,
        partner: Tensor,
        corrected: Tensor,
        corrected_status: Tensor,
        corrected_templates: Tensor,
        scores: Tensor,
        classes: Tensor,
        crowding: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """Returns the first eight inputs."""
        track, matched, row = read_life(life), partner >= 0, partner.clamp(min=0)
        step = (centres(corrected) - centres(sighting[..., :4])) / track.unseen.clamp(min=1)[..., None]
        steady = torch.cat([step, torch.ones_like(step[..., :1])], -1)[:, :, None].expand(-1, -1, HISTORY, -1)
        history = choose(matched & (iou(boxes, corrected) < ASTRAY_IOU), steady, history)
        # Looks pooled in a crowd may be another's, so the track keeps those from when it stood clear.
        origin = choose(take(crowding, row) > CROWDED, templates[:, :, 0], corrected_templates[:, :, 0])
        looks = torch.stack([origin, corrected_templates[:, :, 1]], 2)
        follower = Follower(boxes, history, status, templates, memory)
        detected = follower._replace(boxes=corrected, status=corrected_status, templates=looks)
        sighting = choose(matched, next_sighting(sighting, corrected, track.unseen, track.hits), sighting)

        score, hits = take(scores, row) * matched, track.hits + matched
        expired = (track.unseen_seconds > self.patience) & (track.misses > 0)
        ended = (track.stage == INACTIVE) | expired | ((track.stage == INITIALISED) & (track.unseen < 3))
        missed, min_score = (~matched).float(), read_options(options).min_score
        poor = matched & (score < min_score - LENIENCE * (1 - min_score) ** 2) & (track.belief < ESTABLISHED)
        belief = track.belief + (matched & (score >= min_score)).float() - POOR_COST * poor
        track = Life(
            torch.where(matched, TRACKED, torch.where(ended, INACTIVE, LOST)),
            track.score + (score - track.score) * matched / hits.clamp(1, 5),
            hits,
            (track.misses + 1) * missed,
            track.unseen * missed,
            track.unseen_seconds * missed,
            belief.clamp(LEAST_BELIEF, ESTABLISHED),
        )
        return (
            *renew(follower, detected, matched),
            torch.stack(track, -1),
            sighting,
            votes + ballots(take(classes, row), score, votes.shape[-1]),
        )


def ballots(classes: Tensor, scores: Tensor, count: int) -> Tensor:
    """Each detection's vote (B, N, count). A sure one outweighs several doubtful ones."""
    return (classes[..., None] == torch.arange(count, device=classes.device)) * scores[..., None] ** 4


class Start(nn.Module):
    """Makes a row for every detection, and gives an id to each that is strong and new."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(
        self, boxes: Tensor, scores: Tensor, classes: Tensor, taken: Tensor, last_id: Tensor, options: Tensor
    ) -> tuple[Tensor, ...]:
        """The detections are best first. Returns their ids, life, sighting and votes, and the last id."""
        chosen = read_options(options)
        order = torch.arange(boxes.shape[1], device=boxes.device)
        strong = (scores >= chosen.min_score) & (scores > 0)
        rival = (classes[:, :, None] == classes[:, None]) & ((order[:, None] > order) | (taken > 0)[:, None])
        size = area(sides(boxes))
        inside = intersection(boxes[:, :, None], boxes[:, None]) / size[:, :, None]
        part = (inside > NESTED) & (size[:, :, None] > 0.4 * size[:, None]) & rival & strong[:, None]
        new = strong & (taken == 0) & ((part.float().sum(2) == 0) | (chosen.following > 0))
        one, zero = new.float(), torch.zeros_like(scores)
        numbers = one.cumsum(1).long()
        return (
            (last_id + numbers) * new,
            torch.stack(Life(one * INITIALISED, scores, one, zero, zero, zero, one), -1),
            first_sighting(boxes),
            ballots(classes, scores, self.classes),
            last_id + numbers[:, -1:],
        )


class Merge(nn.Module):
    """Joins the old and the new rows: tracked, new, still to be reported, lost, and then the rest."""

    def forward(
        self, pending: Tensor, life: Tensor, new_life: Tensor, *columns: Tensor
    ) -> tuple[Tensor, ...]:
        """pending: (B, N), over 0 for rows with frames still to report; columns: old, new, old, new...

        Returns the number of rows in use (B, 1), `life`, and each other column.
        """
        stage = read_life(life).stage
        old = torch.where(stage == TRACKED, 4.0, torch.where(pending > 0, 2.0, (stage == LOST).float()))
        keys = torch.cat([old, 3 * (read_life(new_life).stage != INACTIVE).float()], 1)
        order, pairs = best_first(keys), zip((life, *columns[::2]), (new_life, *columns[1::2]), strict=True)
        return (keys > 0).sum(1, keepdim=True), *(take(torch.cat(pair, 1), order) for pair in pairs)
