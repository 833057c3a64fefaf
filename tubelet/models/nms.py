"""Non-maximum suppression. This definition is the reference for the CUDA kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from tubelet.models.boxes import iou

MOST_BOXES = 1024


class Nms(nn.Module):
    """Exact greedy suppression within each group. Of equal scores, the lower index wins.

    A NaN score becomes 0 and suppresses nothing. A box that is inverted or holds a NaN overlaps nothing.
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
        together = groups[:, :, None] == groups[:, None, :]
        select = self._select_in_onnx if torch.onnx.is_in_onnx_export() else self._select
        return (torch.where(select(boxes, scores, together) & ~scores.isnan(), scores, 0.0),)

    def _select(self, boxes: Tensor, scores: Tensor, together: Tensor) -> Tensor:
        index = torch.arange(scores.shape[1], device=scores.device)
        mine, theirs = scores[:, :, None], scores[:, None, :]
        beats = (mine > theirs) | ((mine == theirs) & (index[:, None] < index))
        suppresses = beats & together & (iou(boxes[:, :, None], boxes[:, None, :]) > self.threshold)
        # Each round settles at least the best box still in doubt, and the only fixed point is the greedy one.
        kept = torch.ones_like(scores, dtype=torch.bool)
        while not torch.equal(kept, again := ~(suppresses & kept[:, :, None]).any(1)):
            kept = again
        return kept

    def _select_in_onnx(self, boxes: Tensor, scores: Tensor, together: Tensor) -> Tensor:
        """NonMaxSuppression, where a group's class is the index of its first box."""
        batch, count = scores.shape
        index = torch.arange(count)
        first = torch.where(together, index, count).amin(2)
        member = (first[:, None, :] == index[:, None]) & ~scores.isnan()[:, None, :]
        by_class = torch.where(member, scores[:, None, :], -torch.inf)
        proper = (boxes[..., 2:3] > boxes[..., 0:1]) & (boxes[..., 3:4] > boxes[..., 1:2])
        limits = [torch.tensor([limit]) for limit in (MOST_BOXES, self.threshold, torch.finfo().min)]
        unknown = member.sum().item()  # only names the output's length, and leaves no node behind
        torch._check(unknown >= 0)
        chosen = torch.onnx.ops.symbolic(
            "NonMaxSuppression",
            [torch.where(proper, boxes, 0.0), by_class, *limits],
            dtype=torch.int64,
            shape=[unknown, 3],  # type: ignore[list-item]
        )
        flat = chosen[:, 0] * count + chosen[:, 2]
        return torch.zeros(batch * count).scatter(0, flat, 1.0).reshape(batch, count) > 0
