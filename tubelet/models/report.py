"""From the table to what the user sees. An object is (x0, y0, x1, y1, score, class, shown), its box from 0 to 1."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import sides
from tubelet.models.table import INACTIVE, LOST, read_life, read_options, read_window

COAST = 8  # frames for which a hidden object is still shown where its velocity puts it


class _Report(nn.Module):
    extent: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def _objects(self, boxes: Tensor, scores: Tensor, shown: Tensor, votes: Tensor, wanted: Tensor) -> Tensor:
        """boxes: (B, N, T, 4); scores, shown: (B, N, T). Returns (B, N, T, 7)."""
        classes = votes.argmax(-1)
        boxes = (boxes / self.extent).clamp(0, 1)
        shown = (
            shown & (wanted.gather(1, classes) > 0)[..., None] & (sides(boxes * self.extent).amin(-1) > 0.1)
        )
        columns = [scores, torch.zeros_like(scores) + classes[..., None], shown.float()]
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
        shown = expected | overlooked
        return (self._objects(boxes[:, :, None], scores[..., None], shown[..., None], votes, wanted),)


class ClipReport(_Report):
    def forward(
        self, window: Tensor, life: Tensor, votes: Tensor, options: Tensor, wanted: Tensor
    ) -> tuple[Tensor]:
        """Returns the objects of every frame of the window, (B, N, T, 7)."""
        track, (boxes, trail) = read_life(life), read_window(window)
        sure = torch.maximum(trail.forward, trail.backward)
        shown = (trail.bridged > 0) | ((trail.plausible > 0) & (sure > 0.65))
        shown = shown & (track.hits > 0)[..., None]
        scores = track.score[..., None] * (0.5 + 0.5 * sure)
        return (self._objects(boxes, scores, shown, votes, wanted),)
