"""The baseline: the TPN's modules in eager PyTorch, with torchvision's `roi_pool`."""

import torch
from torch import Tensor
from torchvision.ops import roi_pool

from tubelet.bench.stopwatch import Stopwatch
from tubelet.models.paper.tpn import Tpn, windows


def generate_eagerly(tpn: Tpn, pixels: Tensor, anchors: Tensor, watch: Stopwatch) -> tuple[Tensor, Tensor]:
    """Carries anchors (N, 4) through pixels (T, 3, H, W), computing each map and each pooled box once.

    It goes a frame at a time, which on a CPU is faster than a window at a time.
    Returns the last window's features (N, window, F) and boxes (N, window - 1, 4).
    """
    backbone, decode, extent = tpn.backbone, tpn.decoder(), torch.tensor([pixels.shape[:1:-1]]).float()
    maps = [watch.run("trunk", backbone.trunk, frame) for frame in pixels.split(1)]

    def describe(feature_map: Tensor, boxes: Tensor) -> Tensor:
        pooled = watch.run("pool", roi_pool, feature_map, [boxes], backbone.grid, 1 / backbone.stride)
        return watch.run("tail", backbone.tail, pooled)

    for frames in windows(len(maps), tpn.window):
        described = {frame: describe(maps[frame], anchors) for frame in set(frames)}
        features = torch.stack([described[frame] for frame in frames], 1)
        (movements,) = watch.run("tpn", tpn.regressor, features[None])
        moved, (anchors,) = watch.run("decode", decode, anchors[None], movements, extent)
    return features, moved[0]
