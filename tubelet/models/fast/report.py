"""From the table to what the user sees.

An object is its box from 0 to 1, its score, its class, and 0 if hidden, 1 if propagated or 2 if detected.
"""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import sides
from tubelet.models.fast.rescore import Rescore
from tubelet.models.table import INACTIVE, LOST, read_life, read_options, read_window

PRESENT = 1.0  # over 0, because the ED-LSTM learnt from true tracks alone
COAST = 8  # frames for which a hidden object is still shown where its velocity puts it


class _Report(nn.Module):
    extent: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def _objects(
        self, boxes: Tensor, scores: Tensor, shown: Tensor, detected: Tensor, votes: Tensor, wanted: Tensor
    ) -> Tensor:
        """boxes: (B, N, T, 4); scores, shown, detected: (B, N, T). Returns (B, N, T, 7)."""
        classes = votes.argmax(-1)
        boxes = (boxes / self.extent).clamp(0, 1)
        shown = (
            shown & (wanted.gather(1, classes) > 0)[..., None] & (sides(boxes * self.extent).amin(-1) > 0.1)
        )
        columns = [scores, torch.zeros_like(scores) + classes[..., None], shown * (1 + detected.float())]
        return torch.cat([boxes, torch.stack(columns, -1)], -1)


class LiveReport(_Report):
    def forward(
        self, boxes: Tensor, status: Tensor, life: Tensor, votes: Tensor, options: Tensor, wanted: Tensor
    ) -> tuple[Tensor]:
        """Returns the objects of the present frame, (B, N, 1, 7)."""
        track, hidden, confidence = read_life(life), status[..., 2], status[..., 3]
        inland = torch.cat([boxes[..., :2], self.extent[2:] - boxes[..., 2:]], -1).amin(-1) > 1
        coasting = (hidden <= COAST) & inland & (read_options(options).following == 0)
        expected = (track.stage != LOST) & (track.stage != INACTIVE) & ((hidden == 0) | coasting)
        # The detector misses now and then what the follower has never lost sight of.
        overlooked = (track.stage == LOST) & (track.misses == 1) & (track.hits > 2) & (confidence > 0.7)
        scores = track.score * (0.5 + 0.5 * confidence)
        columns = (scores, (expected | overlooked) & (track.belief > 0), track.unseen == 0)
        scores, shown, detected = (column[..., None] for column in columns)
        return (self._objects(boxes[:, :, None], scores, shown, detected, votes, wanted),)


class ClipReport(_Report):
    def __init__(self, rescore: Rescore, height: int, width: int) -> None:
        super().__init__(height, width)
        self.rescore = rescore

    def forward(
        self, window: Tensor, life: Tensor, votes: Tensor, options: Tensor, wanted: Tensor
    ) -> tuple[Tensor]:
        """Returns the objects of every frame of the window, (B, N, T, 7)."""
        track, (_, trail) = read_life(life), read_window(window)
        boxes, quality, presence = self.rescore(window, life, options)
        shown = (trail.bridged > 0) | ((trail.plausible > 0) & (presence > PRESENT))
        shown, detected = shown & (track.belief > 0)[..., None], trail.score > 0
        scores = track.score[..., None] * quality.sigmoid()
        return (self._objects(boxes, scores, shown, detected, votes, wanted),)
