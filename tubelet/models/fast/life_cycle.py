"""Moves tracks through their life stages (Fang, Figure 1), starts new ones, and gives out ids."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import area, intersection, iou, sides
from tubelet.models.fast.columns import (
    INACTIVE,
    INITIALISED,
    LOST,
    SUSPENDED,
    TRACKED,
    Life,
    in_view,
    ramp,
    read_life,
    read_scheduler,
)
from tubelet.models.fast.follower import choose
from tubelet.models.fast.observation import first_observation, has_left, next_observation
from tubelet.models.fast.step import steady
from tubelet.models.selection import by_class, strength
from tubelet.models.table import best_first, read_options, running_sum, take
from tubelet.models.wiring import NamedStage

ASTRAY_IOU = 0.4  # a follower this far from its detection has learnt a wrong velocity
# A track's confirmation score starts at its detection's strength. Each later one adds its own and REPEAT.
CONFIRMED, REPEAT, MISS_COST, HOPELESS, MOST_CONFIRMATION = 0.5, 0.8, 0.5, -0.6, 5.0
OVERLAP_COST = 1.0  # a doubtful detection that another covers is most often a second box on that object
PEER_COST, SURE_PEERS = 1.2, (1.0, 1.8)  # and one among sure detections of its class is most often false
STILL_MISSES = 3  # keyframes that may miss an object whose pixels have not changed, however long they take
CROWDED = 0.3  # of a detection, covered by another
NESTED = 0.85  # a detection that lies this far inside a better one of its group is a part of it
SAME_BOX = 0.9  # the IoU at which two classes are two guesses about one object
COVERED_IOU = 0.4
VOTES = 4  # classes that a track keeps count of


def vote(votes: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    """votes: (B, N, 2, VOTES), classes and their weights. A new class takes the place of the weakest."""
    known, totals = votes.unbind(2)
    classes, weights = classes.float()[..., None], weights[..., None]
    place = torch.where(known == classes, 1e9, -totals).argmax(-1, keepdim=True)
    chosen = (place == torch.arange(VOTES, device=votes.device)) & (weights > 0)
    totals = torch.where(chosen, totals * (known == classes) + weights, totals)
    return torch.stack([torch.where(chosen, classes, known), totals], 2)


def doubt(strengths: Tensor, classes: Tensor, crowding: Tensor) -> Tensor:
    """What each of a keyframe's detections (B, D) loses of its strength as a sign of a new object.

    A middling score is good at night or in a far crowd, where the detector is sure of nothing.
    """
    peers = ((classes[:, :, None] == classes[:, None]) & (strengths >= 0)[:, None]).float()
    usual = (peers * strengths[:, None]).sum(2) / peers.sum(2).clamp(min=1)
    outshone = ramp(usual, *SURE_PEERS) * (usual - strengths).clamp(0.0, 1.0)
    return OVERLAP_COST * ramp(crowding, CROWDED, 2 * CROWDED) + PEER_COST * outshone


class Update(NamedStage):
    """Applies a keyframe's matches to the tracks."""

    outputs = ("boxes", "history", "status", "templates", "life", "observation", "votes")
    extent: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def forward(
        self,
        boxes: Tensor,
        history: Tensor,
        status: Tensor,
        templates: Tensor,
        life: Tensor,
        observation: Tensor,
        votes: Tensor,
        match: Tensor,
        merged: Tensor,
        corrected: Tensor,
        corrected_status: Tensor,
        corrected_templates: Tensor,
        det_boxes: Tensor,
        det_scores: Tensor,
        det_classes: Tensor,
        det_indices: Tensor,
        det_crowding: Tensor,
        det_contested: Tensor,
        class_table: Tensor,
        scheduler: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        track, matched, row = read_life(life), match >= 0, match.clamp(min=0)
        tempo = read_scheduler(scheduler).tempo.exp()
        seconds = torch.where(track.disturbed > 0, track.unseen, 1.0)  # long enough to show that it stands
        observed = next_observation(observation, corrected, seconds, tempo, self.extent)
        astray = matched & ((iou(boxes, corrected) < ASTRAY_IOU) | (track.misses + status[..., 2] > 0))
        # An appearance pooled in a crowd may be another's, so the track keeps that from when it stood clear.
        origin = choose(take(det_crowding, row) > CROWDED, templates[:, :, 0], corrected_templates[:, :, 0])
        appearance = torch.stack([origin, corrected_templates[:, :, 1]], 2)

        score, missed = take(det_scores, row), (~matched).float()
        strong, hits, misses = strength(score, options), track.hits + matched, (track.misses + 1) * missed
        doubted = take(doubt(strength(det_scores, options), det_classes, det_crowding), row)
        gain = torch.where(matched, strong + REPEAT - doubted * (1 - track.confirmed), -MISS_COST)
        confirmation = (track.confirmation + gain).clamp(-1.0, MOST_CONFIRMATION)
        # A sure detection outweighs several doubtful ones.
        votes = vote(votes, take(det_classes, row), (2 * strong).exp() * matched)
        label = votes[:, :, 0].gather(2, votes[:, :, 1].argmax(-1, keepdim=True))[..., 0]
        expired = track.unseen > read_options(options).max_age
        expired = expired & (misses > torch.where(track.disturbed > 0, 1, STILL_MISSES))
        expired = expired | ((hits < 2) & (misses > 1))
        ended = expired | ((track.confirmed == 0) & (confirmation < HOPELESS)) | (merged > 0)
        ended = ended | (track.stage == INACTIVE) | has_left(observation, track.unseen, self.extent)
        lost = torch.where(ended, INACTIVE, torch.where(track.stage == SUSPENDED, SUSPENDED, LOST))
        others = (
            iou(boxes[:, :, None], det_boxes[:, None]) * ((det_scores > 0) & (det_contested == 0))[:, None]
        )
        share = matched / hits.clamp(1, 5)
        track = Life(
            stage=torch.where(matched, TRACKED, lost),
            score=track.score + (score - track.score) * share,
            strength=track.strength + (strong - track.strength) * share,
            confirmation=confirmation,
            confirmed=track.confirmed * (1 - merged),
            hits=hits,
            misses=misses,
            unseen=track.unseen * missed,
            age=track.age,
            length=torch.where(matched, track.age, track.length),
            disturbed=track.disturbed * missed,
            covered=(others.amax(2) > COVERED_IOU) * missed,
            detection=(take(det_indices, row) + 1.0) * matched,
            label=label,
            group=by_class(class_table, label)[..., 1].float(),
        )
        return self.named(
            boxes=choose(matched, corrected, boxes),
            history=choose(astray, steady(observed[..., 4:6]), history),
            status=choose(matched, corrected_status, status),
            templates=choose(matched, appearance, templates),
            life=torch.stack(track, -1),
            observation=choose(matched, observed, observation),
            votes=votes,
        )


class Start(NamedStage):
    """Makes a row for every detection, and a track of each that is strong and new."""

    outputs = ("det_ids", "det_life", "det_observation", "det_votes")

    def forward(
        self,
        det_boxes: Tensor,
        det_scores: Tensor,
        det_classes: Tensor,
        det_indices: Tensor,
        det_taken: Tensor,
        det_crowding: Tensor,
        det_contested: Tensor,
        class_table: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """The detections are best first."""
        chosen, groups = read_options(options), by_class(class_table, det_classes)[..., 1]
        order = torch.arange(det_boxes.shape[1], device=det_boxes.device)
        strong = (det_scores >= chosen.min_score) & (det_scores > 0)
        rival = ((order[:, None] > order) & strong[:, None]) | (det_taken > 0)[:, None]
        same_box = iou(det_boxes[:, :, None], det_boxes[:, None]) > SAME_BOX
        rival = rival & ((groups[:, :, None] == groups[:, None]) | same_box)
        size = area(sides(det_boxes))
        smaller = torch.minimum(size[:, :, None], size[:, None])
        alike = smaller > 0.4 * torch.maximum(size[:, :, None], size[:, None])
        part = (intersection(det_boxes[:, :, None], det_boxes[:, None]) > NESTED * smaller) & alike & rival
        new = strong & (det_taken == 0) & ((part.float().sum(2) == 0) | (chosen.following > 0))
        one, zero, strengths = new.float(), torch.zeros_like(det_scores), strength(det_scores, options)
        track = Life(*[zero] * len(Life._fields))._replace(
            stage=one * INITIALISED,
            score=det_scores,
            strength=strengths,
            confirmation=(strengths - doubt(strengths, det_classes, det_crowding)) * (1 - det_contested),
            hits=one,
            detection=det_indices + 1.0,
            label=det_classes.float(),
            group=groups.float(),
        )
        nothing = zero[..., None, None] * zero.new_ones(2, VOTES)
        return self.named(
            det_ids=torch.zeros_like(det_classes),
            det_life=torch.stack(track, -1),
            det_observation=first_observation(det_boxes),
            det_votes=vote(nothing, det_classes, (2 * strengths).exp()),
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
        old = torch.where(stage == TRACKED, 4.0, torch.where(pending > 0, 2.0, (stage != INACTIVE).float()))
        keys = torch.cat([old, 3 * (read_life(new_life).stage != INACTIVE).float()], 1)
        order, pairs = best_first(keys), zip((life, *columns[::2]), (new_life, *columns[1::2]), strict=True)
        return (keys > 0).sum(1, keepdim=True), *(take(torch.cat(pair, 1), order) for pair in pairs)


class Confirm(NamedStage):
    """Gives an id to each track that has earned one. The first frame's need no second detection."""

    outputs = ("life", "ids", "last_id")

    def forward(
        self, life: Tensor, ids: Tensor, last_id: Tensor, scheduler: Tensor, options: Tensor
    ) -> tuple[Tensor, ...]:
        track = read_life(life)
        earned = (track.confirmation >= CONFIRMED) | (read_scheduler(scheduler).age <= 1)
        new = earned & in_view(track) & (ids == 0) & (track.length >= read_options(options).min_length)
        numbers = last_id + running_sum(new.float()).long()
        return self.named(
            life=torch.stack(track._replace(confirmed=torch.maximum(track.confirmed, new.float())), -1),
            ids=torch.where(new, numbers, ids),
            last_id=numbers[:, -1:],
        )
