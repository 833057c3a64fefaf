"""Non-maximum suppression. This definition is the reference for the CUDA kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from tubelet.models.boxes import iou

MOST_BOXES = 1024


class Nms(nn.Module):
    """Exact greedy suppression within each group. Of equal scores, the lower index wins.

    A score of 0 or NaN suppresses nothing, and gives 0.
    A box that is inverted or holds a NaN overlaps nothing.
    """

    def __init__(self, threshold: float) -> None:
        """threshold: a box goes if its IoU with a better box that stays is above this."""
        super().__init__()
        self.threshold = threshold

    @property
    def kernel(self) -> tuple[str, dict[str, Any]]:
        return "nms", {"threshold": self.threshold}

    def forward(self, boxes: Tensor, scores: Tensor, groups: Tensor) -> tuple[Tensor]:
        """boxes: (B, D, 4) corners; scores: (B, D), in any order; groups: (B, D) int64.

        Returns the scores, with 0 for the suppressed.
        """
        counted = (scores != 0) & ~scores.isnan()
        select = self._select_in_onnx if torch.onnx.is_in_onnx_export() else self._select
        return (torch.where(select(boxes, scores, groups, counted) & counted, scores, 0.0),)

    def _select(self, boxes: Tensor, scores: Tensor, groups: Tensor, counted: Tensor) -> Tensor:
        index = torch.arange(scores.shape[1], device=scores.device)
        mine, theirs = scores[:, :, None], scores[:, None, :]
        beats = (mine > theirs) | ((mine == theirs) & (index[:, None] < index))
        rivals = (groups[:, :, None] == groups[:, None, :]) & counted[:, :, None]
        suppresses = beats & rivals & (iou(boxes[:, :, None], boxes[:, None, :]) > self.threshold)
        # Each round settles at least the best box still in doubt, and the only fixed point is the greedy one.
        kept = torch.ones_like(scores, dtype=torch.bool)
        while not torch.equal(kept, again := ~(suppresses & kept[:, :, None]).any(1)):
            kept = again
        return kept

    def _select_in_onnx(self, boxes: Tensor, scores: Tensor, groups: Tensor, counted: Tensor) -> Tensor:
        """NonMaxSuppression, with a class for each group that has a box with a score."""
        batch, count = scores.shape
        groups = torch.where(counted, groups, -1)
        present = _of_unknown_length("Unique", [groups.flatten()], counted)
        member = (groups[:, None, :] == present[:, None]) & counted[:, None, :]
        by_class = torch.where(member, scores[:, None, :], -torch.inf)
        proper = (boxes[..., 2:3] > boxes[..., 0:1]) & (boxes[..., 3:4] > boxes[..., 1:2])
        limits = [torch.tensor([limit]) for limit in (MOST_BOXES, self.threshold, torch.finfo().min)]
        inputs = [torch.where(proper, boxes, 0.0), by_class, *limits]
        chosen = _of_unknown_length("NonMaxSuppression", inputs, member, 3)
        flat = chosen[:, 0] * count + chosen[:, 2]
        return torch.zeros(batch * count).scatter(0, flat, 1.0).reshape(batch, count) > 0


def _of_unknown_length(operator: str, inputs: list[Tensor], flags: Tensor, *columns: int) -> Tensor:
    """An ONNX operator's int64 output. The sum of `flags` only names its length, and leaves no node."""
    unknown = flags.sum().item()
    torch._check(unknown >= 0)
    shape: Any = [unknown, *columns]
    return torch.onnx.ops.symbolic(operator, inputs, dtype=torch.int64, shape=shape)
