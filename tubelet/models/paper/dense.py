"""The trained parts as stages. Feature maps and pooled boxes pass between them channels last, in FP32."""

import torch
from torch import Tensor, nn

from tubelet.models.paper.heads import TubeletClassifier
from tubelet.models.paper.rpn import Rpn, candidates


class Trunk(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """From (B, 3, H, W) to (B, h, w, C)."""
        maps = self.layers(pixels.to(next(self.parameters()).dtype))
        return (maps.permute(0, 2, 3, 1).float().contiguous(),)


class Tail(nn.Module):
    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, pooled: Tensor) -> tuple[Tensor]:
        """From (B, N, grid, grid, C) to (B, N, F)."""
        boxes = pooled.flatten(0, 1).permute(0, 3, 1, 2).to(next(self.parameters()).dtype)
        return (self.layers(boxes).float().unflatten(0, pooled.shape[:2]),)


class Propose(nn.Module):
    def __init__(self, rpn: Rpn) -> None:
        super().__init__()
        self.rpn = rpn

    def forward(self, features: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
        """Returns every prior's box (B, A, 4), from 0 to 1, and its score (B, A)."""
        priors, logits, movements = self.rpn(features.permute(0, 3, 1, 2))
        boxes, scores = candidates(priors, logits, movements, extent[:, None])
        return boxes / torch.cat([extent, extent], -1)[:, None].clamp(min=1), scores


class Regress(nn.Module):
    def __init__(self, regressor: nn.Module) -> None:
        super().__init__()
        self.regressor = regressor

    def forward(self, *features: Tensor) -> tuple[Tensor]:
        """From (B, N, F) for each frame of a window to the normalised movements (B, N, window - 1, 4)."""
        return self.regressor(torch.stack(features, 2))


class Classify(nn.Module):
    def __init__(self, classifier: TubeletClassifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, window: Tensor, *features: Tensor) -> tuple[Tensor, Tensor]:
        """features: (B, N, F) for each frame of a whole clip. Only the window's T frames are read.

        Returns logits (B, N, T, classes + 1) and movements (B, N, T, classes, 4).
        """
        read = first_frames(features, window).flatten(0, 1).to(next(self.parameters()).dtype)
        logits, movements = self.classifier(read)
        return logits.unflatten(0, window.shape[:2]), movements.unflatten(0, window.shape[:2])


def first_frames(frames: tuple[Tensor, ...], window: Tensor) -> Tensor:
    """Stacks (B, N, ...) for each frame, as far as the window (B, N, T, 7) goes: (B, N, T, ...)."""
    return torch.stack(frames, 2).index_select(2, torch.arange(window.shape[2], device=window.device))
