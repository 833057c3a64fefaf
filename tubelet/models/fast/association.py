"""Which detection continues which track."""

from typing import NamedTuple

import torch
from torch import Tensor

from tubelet.models.boxes import centres, corners, iou, sides
from tubelet.models.fast.columns import (
    INACTIVE,
    SUSPENDED,
    TRACKED,
    ramp,
    read_life,
    read_scheduler,
    read_window,
)
from tubelet.models.fast.follower import VISIBLE
from tubelet.models.fast.observation import (
    at_edge,
    crowding,
    deviation,
    displacement,
    has_left,
    legible,
    predict,
    size,
)
from tubelet.models.fast.track_rnn import Recognise
from tubelet.models.matching import mutual_best
from tubelet.models.selection import by_class, strength
from tubelet.models.table import read_options, take
from tubelet.models.wiring import NamedStage

SHORTLIST = 4  # detections that each track considers closely
TRUST, TRUST_SECONDS = 0.9, 1.0  # a followed box's share in its merger with a detection, and how it fades
TRUST_FALL = 0.2  # for each unit of the detection's strength
SAME_APPEARANCE = 4.0  # the logit that objects which merely look alike seldom reach
REFUTING = 0.2  # the share of suspended tracks that must reach it
MISTAKEN_IOU = 0.5  # from which a box of another class on a followed object may be that object
CONTESTED_IOU = 0.7
RECLAIM, RECLAIM_SECONDS = 1.5, 1.5  # the affinity at which a lost track takes over one as young as this


class PairFeatures(NamedTuple):
    """What speaks for a track and a detection being one object. None depends on class or size in pixels."""

    agreement: Tensor  # of the two tubelets, over the entries on which both were sure
    sure: Tensor  # how sure those were
    distance: Tensor  # from the predicted box, in deviations
    deviation: Tensor  # in sizes
    wider: Tensor  # or narrower: the logarithm of the ratio
    taller: Tensor
    appearance: Tensor  # Track-RNN's logit
    strength: Tensor  # of the detection
    foreign: Tensor  # 1 if its class is not of the track's group
    misses: Tensor
    confirmed: Tensor
    suspended: Tensor


def loose_iou(a: Tensor, b: Tensor, slack: Tensor | float) -> Tensor:
    """The IoU of boxes enlarged by `slack`, which still ranks boxes that barely touch."""
    return iou(corners(centres(a), sides(a) * slack), corners(centres(b), sides(b) * slack))


def affinity(pair: PairFeatures) -> Tensor:
    """The logit that a pair is one object. Either the follower or the prediction may vouch for its place."""
    agreement = pair.agreement * pair.sure.clamp(max=0.6) / 0.6
    followed = 9 * (agreement - 0.35) - 5 * ramp(agreement, 0.1, 0.0)
    predicted = 3.5 - 3 * torch.log(1 + pair.distance**2 / 4) - 1.1 * torch.log(pair.deviation / 0.15 + 1e-3)
    place = torch.maximum(followed, predicted) + 0.3 * torch.minimum(followed, predicted).clamp(min=0)
    shape = 1.5 * pair.wider + 4 * pair.taller
    logit = (
        place - shape + 0.4 * pair.appearance.clamp(-5, 6) + 0.6 * pair.strength.clamp(max=1) + pair.confirmed
    )
    return logit - pair.foreign * (2 + 0.5 * logit)


def _vouched(logit: Tensor, pair: PairFeatures, shortlist: Tensor) -> Tensor:
    """After a cut, or with another class, another object may be in the same place: its appearance must vouch.

    But where several suspended tracks are recognised, there was no cut for any.
    """
    vouched = torch.minimum(logit, pair.appearance - SAME_APPEARANCE)
    waiting = pair.suspended[..., :1] * (pair.misses[..., :1] == 0)
    found = (vouched * (shortlist >= 0)).amax(-1, keepdim=True) > 0
    recognised = (waiting * found).sum(1, keepdim=True)
    refuted = (recognised >= 2) & (recognised >= REFUTING * waiting.sum(1, keepdim=True))
    return torch.where((pair.suspended > waiting * refuted) | (pair.foreign > 0), vouched, logit)


class Compare(NamedStage):
    """Sets each track's tubelet beside the tubelets traced back from the nearest detections."""

    outputs = ("shortlist", "pair_features", "det_crowding")
    extent: Tensor

    def __init__(self, recognise: Recognise, height: int, width: int) -> None:
        super().__init__()
        self.recognise = recognise
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def forward(
        self,
        window: Tensor,
        templates: Tensor,
        memory: Tensor,
        life: Tensor,
        observation: Tensor,
        backward: Tensor,
        det_templates: Tensor,
        det_scores: Tensor,
        det_classes: Tensor,
        class_table: Tensor,
        scheduler: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """window: (B, N, T, columns) and backward: (B, D, T, 5) end on the keyframe; in live mode T is 1.

        Gives each track's shortlist (B, N, SHORTLIST), with -1 for no detection, and those pairs' features.
        """
        track, (path, trail) = read_life(life), read_window(window)
        box, found = path[:, :, -1], backward[:, :, -1, :4]
        # A follower can stick to what passed in front of its object; a prediction cannot.
        whole = predict(observation, track.unseen)
        predicted = torch.minimum(whole.clamp(min=0), self.extent)
        seconds = track.unseen * read_scheduler(scheduler).tempo.exp() * track.disturbed
        spread = deviation(observation, seconds)[..., None]
        apart = displacement(predicted[:, :, None], found[:, None], self.extent).norm(dim=-1)
        distance = apart / (size(whole) * spread)

        expired = (track.unseen > read_options(options).max_age) & (track.disturbed > 0)
        gone = (track.stage == INACTIVE) | (expired & (track.misses > 0))
        akin = track.group[:, :, None] == by_class(class_table, det_classes)[:, None, :, 1]
        followed = (trail.forward[:, :, -1:] > VISIBLE) & (
            iou(box[:, :, None], found[:, None]) > MISTAKEN_IOU
        )
        allowed = (akin | followed) & ~gone[:, :, None] & (det_scores > 0)[:, None]
        nearness = torch.maximum(
            loose_iou(box[:, :, None], found[:, None], 3.0), 0.5 / (1 + apart / size(whole))
        )
        order = torch.arange(found.shape[1], device=found.device)
        near, shortlist = (nearness * allowed - 1e-6 * order).topk(SHORTLIST, -1)

        traced, strengths = take(backward, shortlist), strength(det_scores, options)
        candidates, reached = traced[:, :, :, -1, :4], (traced[..., 4] > 0).float()
        weights = (trail.forward[:, :, None] * traced[..., 4]).sqrt()
        along = (loose_iou(path[:, :, None], traced[..., :4], 1.3) * weights).sum(-1)
        (appearance,) = self.recognise(take(det_templates[:, :, 0], shortlist), templates, memory)
        ratio = torch.minimum(*((sides(candidates) / sides(b)[:, :, None]).log().abs() for b in (box, whole)))
        # The frame's edge cuts an object down to any size.
        edges = (at_edge(candidates, self.extent) | at_edge(observation[:, :, None, :4], self.extent)).float()
        ratio = ratio * (1 - 0.7 * torch.maximum(edges[..., :2], edges[..., 2:]))
        zero = torch.zeros_like(near)
        left = has_left(observation, track.unseen, self.extent)[..., None]
        features = PairFeatures(
            agreement=along / (weights.sum(-1) + 1e-6),
            sure=weights.sum(-1) / reached.sum(-1).clamp(min=1),
            distance=distance.gather(2, shortlist) + 3 * left,
            deviation=zero + spread,
            wider=ratio[..., 0],
            taller=ratio[..., 1],
            appearance=appearance * legible(candidates) + 2 * (1 - legible(candidates)),
            strength=take(strengths, shortlist),
            foreign=1 - akin.float().gather(2, shortlist),
            misses=zero + track.misses[..., None],
            confirmed=zero + track.confirmed[..., None] / (1 + 0.5 * track.misses[..., None].clamp(min=0)),
            suspended=zero + (track.stage == SUSPENDED)[..., None],
        )
        return self.named(
            shortlist=torch.where(near > 0, shortlist, -1),
            pair_features=torch.stack(features, -1),
            det_crowding=crowding(found, strengths >= 0),
        )


class Match(NamedStage):
    outputs = ("match", "merged", "corrected", "det_taken", "det_contested", "pending")

    def forward(
        self,
        shortlist: Tensor,
        pair_features: Tensor,
        boxes: Tensor,
        status: Tensor,
        life: Tensor,
        det_boxes: Tensor,
        det_scores: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """Gives each track's detection (B, N), or -1; 1 if it is merged into an older one; its corrected box;
        1 for each detection that is taken, and for each on a missed track, as where its class is mistaken;
        and zeros (B, N), which is how many entries each track has still to report unless `Fuse` says more.
        """
        track = read_life(life)
        pair = PairFeatures(*pair_features.unbind(-1))
        margin = _vouched(affinity(pair), pair, shortlist).relu()
        order = torch.arange(det_boxes.shape[1], device=det_boxes.device)
        margin = (margin[..., None] * (shortlist[..., None] == order)).sum(2)
        first = mutual_best(margin)
        # A track that began after an older one was last seen, on an object that suits both, is that one.
        born = (first * track.age[..., None]).sum(1, keepdim=True)
        successor = (born > 0) & (born < track.unseen[..., None].clamp(max=RECLAIM_SECONDS) - 1e-3)
        free = (first.sum(2, keepdim=True) == 0) & (track.confirmed[..., None] > 0)
        reclaimed = mutual_best((margin - RECLAIM).relu() * (successor & free), rounds=1)
        merged = first * reclaimed.sum(1, keepdim=True)
        matches = first - merged + reclaimed

        matched, match = matches.sum(2) > 0, matches.argmax(2)
        missed = (track.confirmed * (track.stage == TRACKED) * ~matched)[..., None]
        detected = take(det_boxes, match)
        # The detector's boxes jitter, so a follower that was sure and agrees with it has a say.
        fading = torch.exp(-track.unseen * track.disturbed / TRUST_SECONDS)
        trust = (TRUST - TRUST_FALL * take(strength(det_scores, options), match).clamp(max=1.0)).clamp(
            max=0.95
        )
        trust = trust * fading * status[..., 3] * iou(boxes, detected).sqrt() * legible(boxes)
        return self.named(
            match=torch.where(matched, match, -1),
            merged=merged.sum(2),
            corrected=torch.where(
                matched[..., None], detected + trust[..., None] * (boxes - detected), boxes
            ),
            det_taken=matches.sum(1),
            det_contested=((iou(boxes[:, :, None], det_boxes[:, None]) > CONTESTED_IOU) * missed).amax(1),
            pending=torch.zeros_like(trust),
        )
