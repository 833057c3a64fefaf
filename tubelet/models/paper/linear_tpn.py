"""The Tubelet Proposal Network's regression layer, as published."""

import torch
from torch import Tensor, nn


class LinearTpn(nn.Module):
    """One linear layer over an anchor's features in every frame of a window: Kang et al., Eq. 3."""

    def __init__(self, features: int, window: int) -> None:
        super().__init__()
        if window < 2:
            raise ValueError(f"a window needs at least 2 frames, not {window}")
        self.features, self.window = features, window
        self.layer = nn.Linear(window * features, 4 * (window - 1))  # the first frame's movement is zero

    def forward(self, features: Tensor) -> tuple[Tensor]:
        """features: (B, N, window, F), all pooled at the anchor.

        Returns the normalised movements (B, N, window - 1, 4) to the frames after the first.
        """
        return (self.layer(features.flatten(2)).unflatten(2, (self.window - 1, 4)),)

    @torch.no_grad()
    def initialise_from(self, pair: "LinearTpn") -> None:
        """Block initialisation: each later frame starts as the 2-frame model, on it and the first frame."""
        if (pair.window, pair.features) != (2, self.features):
            raise ValueError(f"block initialisation needs a 2-frame model of {self.features} features")
        first, second = pair.layer.weight.chunk(2, 1)
        later = self.window - 1
        self.layer.weight.copy_(torch.cat([first.repeat(later, 1), torch.block_diag(*[second] * later)], 1))
        self.layer.bias.copy_(pair.layer.bias.repeat(later))
