"""The Region Proposal Network (Ren et al.), whose boxes are the TPN's anchors: Kang et al., section 3.2."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import corners, move, sides

SIDES = (4, 8, 16, 32)  # of the priors, in cells
ASPECTS = (0.5, 1.0, 2.0, 3.0)  # Faster R-CNN's, and a pedestrian's
DUPLICATE_IOU = 0.7
SHORTLIST = 6000  # boxes that go into NMS


class Rpn(nn.Module):
    shapes: Tensor

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride, width = stride, min(channels, 512)
        shapes = [[side / aspect**0.5, side * aspect**0.5] for side in SIDES for aspect in ASPECTS]
        self.register_buffer("shapes", torch.tensor(shapes) * stride, persistent=False)
        self.hidden = nn.Conv2d(channels, width, 3, padding=1)
        self.output = nn.Conv2d(width, 5 * len(shapes), 1)
        for layer in (self.hidden, self.output):
            nn.init.normal_(layer.weight, std=0.01)
        assert self.output.bias is not None
        nn.init.constant_(self.output.bias[::5], -3.0)  # few priors hold an object

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """maps: (B, C, H, W). Returns the priors (A, 4), their logits (B, A) and movements (B, A, 4)."""
        output = self.output(self.hidden(maps).relu()).float()
        output = output.permute(0, 2, 3, 1).reshape(maps.shape[0], -1, 5)
        y, x = torch.meshgrid(*(torch.arange(n, device=maps.device) for n in maps.shape[2:]), indexing="ij")
        centre = (torch.stack([x, y], -1).reshape(-1, 1, 2) + 0.5) * self.stride
        return corners(centre, self.shapes).flatten(0, 1), output[..., 0], output[..., 1:]


def candidates(priors: Tensor, logits: Tensor, movements: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
    """The RPN's boxes (..., A, 4) inside `extent` (width, height), and their scores, 0 for slivers."""
    boxes = inside(move(priors, movements), extent)
    return boxes, logits.sigmoid() * (sides(boxes).amin(-1) >= 2)


def inside(boxes: Tensor, extent: Tensor) -> Tensor:
    return torch.minimum(boxes.clamp(min=0), torch.cat([extent, extent], -1))


@torch.no_grad()
def propose(priors: Tensor, logits: Tensor, movements: Tensor, extent: Tensor, count: int) -> Tensor:
    """One frame's proposals, best first: (at most `count`, 4)."""
    from torchvision.ops import nms

    boxes, scores = candidates(priors, logits, movements, extent)
    # NMS costs the square of its boxes, and a few proposals need no long list.
    scores, order = scores.topk(min(SHORTLIST, 20 * count, len(scores)))
    return boxes[order[nms(boxes[order], scores, DUPLICATE_IOU)[:count]]]
