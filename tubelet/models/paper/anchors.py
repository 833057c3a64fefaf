"""From the RPN's boxes to a keyframe's anchors, around the NMS stage."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.models.nms import MOST_BOXES
from tubelet.models.table import take

ROW_STEP = 32  # the coarsest of any back end


class Shortlist(nn.Module):
    def forward(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
        """The best boxes (B, MOST_BOXES, 4) in order, their scores, and one class for all."""
        boxes, scores = functional.pad(boxes, (0, 0, 0, MOST_BOXES)), functional.pad(scores, (0, MOST_BOXES))
        if torch.onnx.is_in_onnx_export():  # whose TopK keeps ties in order, as PyTorch's does not
            order = scores.topk(MOST_BOXES).indices
        else:
            order = scores.argsort(descending=True, stable=True)[:, :MOST_BOXES]
        return take(boxes, order), take(scores, order), torch.zeros_like(order)


class Keep(nn.Module):
    """Keeps the first `count` of ranked boxes."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count, self.rows = count, -(-count // ROW_STEP) * ROW_STEP

    def forward(self, boxes: Tensor, scores: Tensor, classes: Tensor, count: Tensor) -> tuple[Tensor, ...]:
        scores = functional.pad(scores[:, : self.count], (0, self.rows - self.count))
        return boxes[:, : self.rows], scores, classes[:, : self.rows], count.clamp(max=self.count)
