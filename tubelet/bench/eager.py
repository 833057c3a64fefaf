"""The baseline: the TPN's modules in eager PyTorch, with torchvision's `roi_pool`."""

import torch
from torch import Tensor
from torchvision.ops import roi_pool

from tubelet.bench.stopwatch import Stopwatch
from tubelet.models.paper.tpn import Tpn


def generate_eagerly(tpn: Tpn, pixels: Tensor, anchors: Tensor, watch: Stopwatch) -> Tensor:
    """Carries anchors (N, 4) through pixels (T, 3, H, W), and returns their tubelets (N, T, 4).

    Each map and each pooled box is computed once, in the type and layout of `pixels`. A CPU is faster a
    frame at a time, and a GPU with all frames through the trunk at once.
    """
    backbone, extent = tpn.backbone, anchors.new_tensor(pixels.shape[:1:-1])
    layout = torch.contiguous_format if pixels.is_contiguous() else torch.channels_last
    pieces = [pixels] if pixels.is_cuda else pixels.split(1)
    maps = torch.cat([watch.run("trunk", backbone.trunk, piece) for piece in pieces])

    def pool(maps: Tensor, boxes: Tensor) -> Tensor:
        pooled = roi_pool(maps, list(boxes.to(maps.dtype)), backbone.grid, 1 / backbone.stride)
        return pooled.contiguous(memory_format=layout)

    def describe(maps: Tensor, boxes: Tensor) -> Tensor:
        size = len(maps) if maps.is_cuda else 1
        parts = zip(maps.split(size), boxes.split(size), strict=True)
        features = [watch.run("tail", backbone.tail, watch.run("pool", pool, *part)) for part in parts]
        return torch.cat(features).float().unflatten(0, boxes.shape[:2])

    return tpn.tubelets(maps, anchors, extent, describe)
