"""The class-free ED-LSTM of clip mode (Kang et al., section 4.2): each frame's score, box and end."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres, corners, sides
from tubelet.models.ed_lstm import EdLstm
from tubelet.models.table import LOST, read_life, read_options, read_window

UNITS = 16
SPANS = (1.5, 4.0)  # frames: the deviations of the two smoothings that a box may be drawn towards
FEATURES = 11 + 4 * len(SPANS)


class Verdict(NamedTuple):
    boxes: Tensor  # (B, N, T, 4)
    quality: Tensor  # (B, N, T): the logit that the box is on its object
    presence: Tensor  # (B, N, T): the logit that it lasts to here, before or after its detections


def smoothing(shapes: Tensor, weights: Tensor, span: float) -> Tensor:
    """The step (..., T, 4) from each frame's centre and sides to a line fitted around that frame."""
    frames = torch.ones_like(weights[0, 0]).cumsum(0)
    apart = frames - frames[:, None]
    near = torch.exp(-0.5 * (apart / span) ** 2)
    weighed = torch.cat([weights[..., None], weights[..., None] * shapes], -1)
    (total, sums), (moment, moments) = (
        (kernel @ weighed).split([1, 4], -1) for kernel in (near, near * apart)
    )
    spread = (near * apart**2) @ weights[..., None] + 0.5 * total  # a lone frame has no slope
    offset = spread * (sums - total * shapes) - moment * (moments - moment * shapes)
    return offset / (total * spread - moment**2 + 1e-2)


class Rescore(nn.Module):
    """Reads nothing that depends on class or size in pixels. Untrained, it judges by a rule."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.read = EdLstm(FEATURES, UNITS), nn.Linear(UNITS + FEATURES, 2 + 4 * len(SPANS))
        for parameter in self.read.parameters():
            nn.init.zeros_(parameter)

    def forward(self, window: Tensor, life: Tensor, options: Tensor) -> Verdict:
        """window: (B, N, T, 12); life: (B, N, 7)."""
        track, (boxes, trail) = read_life(life), read_window(window)
        side, sure = sides(boxes), torch.maximum(trail.forward, trail.backward)
        shapes = torch.cat([centres(boxes), side], -1)
        weights = torch.maximum(trail.bridged, trail.plausible * sure)
        steps = torch.stack([smoothing(shapes, weights, span) for span in SPANS], -2)
        # A score counts by how far it is from 1, against how far min_score is.
        doubt = (1.001 - read_options(options).min_score)[..., None]
        zero, detected = torch.zeros_like(sure), (trail.score > 0).float()
        marks = [
            trail.forward,
            trail.backward,
            trail.agreement,
            trail.bridged,
            trail.plausible,
            trail.keyframe,
            detected,
            detected * doubt / (doubt + 1 - trail.score.clamp(max=1)),
            zero + doubt / (doubt + 1 - track.score[..., None].clamp(max=1)),
            zero + 1 / track.hits.clamp(min=1)[..., None],
            zero + (track.stage == LOST)[..., None],
        ]
        jitter = (8 * steps.abs() / torch.cat([side, side], -1)[..., None, :]).tanh().flatten(-2)
        features = torch.cat([torch.stack(marks, -1), jitter], -1) * trail.plausible[..., None]
        memory = self.lstm(features.flatten(0, 1)).reshape(*sure.shape, UNITS)
        quality, presence, gates = self.read(torch.cat([memory, features], -1)).split(
            [1, 1, 4 * len(SPANS)], -1
        )
        # Boxes only move towards the tubelet's own course, so no data set's way of drawing them is learnt.
        shares = (gates - 1).sigmoid().unflatten(-1, (len(SPANS), 4))
        shapes = shapes + (shares * steps).sum(-2)
        return Verdict(
            corners(shapes[..., :2], shapes[..., 2:]),
            quality[..., 0] + 3 * sure + trail.bridged,
            presence[..., 0] + 4 * (sure - 0.5),
        )
