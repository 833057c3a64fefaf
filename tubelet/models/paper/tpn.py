"""The Tubelet Proposal Network: Kang et al., sections 3 and 4.1."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tubelet.models.boxes import Decode
from tubelet.models.paper.backbones import Backbone
from tubelet.models.paper.linear_tpn import LinearTpn
from tubelet.models.paper.settings import PaperSettings

Describe = Callable[[Any, Tensor], Tensor]  # as `Backbone.describe`


def windows(frames: int, window: int) -> list[list[int]]:
    """The frames of each window of a tubelet. Neighbours share one, and the last repeats its end."""
    starts = range(0, frames - 1, window - 1)
    return [[min(start + i, frames - 1) for i in range(window)] for start in starts]


class RnnTpn(nn.Module):
    """Table 1's baseline: an RNN layer and a regression layer in place of Eq. 3."""

    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.cell, self.layer = nn.RNNCell(features, units), nn.Linear(units, 4)

    def forward(self, features: Tensor) -> tuple[Tensor]:
        """As `LinearTpn.forward`."""
        states: list[Tensor] = []
        for frame in features.flatten(0, 1).unbind(1):
            states.append(self.cell(frame, states[-1] if states else None))
        return (self.layer(torch.stack(states[1:], 1)).unflatten(0, features.shape[:2]),)


class Tpn(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        self.window, self.backbone = settings.window, Backbone(settings)
        features = self.backbone.features
        self.regressor = (
            RnnTpn(features, settings.units)
            if settings.regressor == "rnn"
            else LinearTpn(features, self.window)
        )
        nn.init.normal_(self.regressor.layer.weight, std=0.001)
        nn.init.zeros_(self.regressor.layer.bias)
        self.register_buffer("mean", torch.zeros(self.window - 1, 4))  # of the targets: Eq. 4
        self.register_buffer("std", torch.ones(self.window - 1, 4))

    def forward(self, pooled: Tensor) -> Tensor:
        """Eq. 1. pooled: (N, window, grid, grid, C). Gives normalised movements (N, window - 1, 4)."""
        return self.regressor(self.backbone.read(pooled)[None])[0][0].float()

    @torch.no_grad()
    def normalise(self, mean: Tensor, std: Tensor) -> None:
        """Sets Eq. 4's statistics (window - 1, 4). A layer that had some gives the same movements as before.

        Later frames have a larger deviation, so a block that was copied as it is would overshoot them.
        """
        if (self.std != 1).any():
            layer, gain = self.regressor.layer, (self.std / std).flatten()
            layer.weight.mul_(gain[:, None])
            layer.bias.mul_(gain).add_(((self.mean - mean) / std).flatten())
        self.mean.copy_(mean)
        self.std.copy_(std)

    def decoder(self) -> Decode:
        return Decode(self.mean.tolist(), self.std.tolist()).to(self.mean.device)

    def tubelets(
        self,
        maps: Sequence[Tensor] | Tensor,
        anchors: Tensor,
        extent: Tensor,
        describe: Describe | None = None,
    ) -> Tensor:
        """In eager PyTorch, what a bundle does by `pipeline.tubelet_steps`. Returns (N, T, 4).

        maps: (T, C, H, W); anchors: (N, 4) on the first; extent: width and height;
        describe: in place of the backbone's.
        """
        decode, describe, boxes = self.decoder(), describe or self.backbone.describe, anchors[:, None]
        for frames in windows(len(maps), self.window):
            anchors, own = boxes[:, -1], maps[frames[0] : frames[-1] + 1]
            features = describe(own, anchors.expand(len(own), -1, -1))
            features = torch.stack([features[frame - frames[0]] for frame in frames], 1)
            moved, _ = decode(anchors[None], self.regressor(features[None])[0].float(), extent[None])
            boxes = torch.cat([boxes, moved[0]], 1)
        return boxes[:, : len(maps)]
