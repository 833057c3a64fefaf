"""Tubelet generation as Kang et al. time it: 300 anchors, window 5, 20-frame tubelets, 600x900 frames."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tubelet.media.imagenet import VID_CLASSES
from tubelet.models.paper.networks import PaperNetworks
from tubelet.models.paper.settings import PaperSettings

FRAMES = 20
PUBLISHED_MS = 488  # a frame, on a Titan X
MOVEMENT_STD = 0.02
DRIFT = 4  # pixels a frame


def random_networks() -> PaperNetworks:
    """At the published sizes. Random weights cost the same as trained ones."""
    torch.manual_seed(0)
    labels, length = tuple(VID_CLASSES.values()), FRAMES - 1  # a clip holds the next keyframe too
    networks = PaperNetworks(PaperSettings(labels, length=length, regressor="linear", temporal="ed-lstm"))
    networks.tpn.std.fill_(MOVEMENT_STD)
    return networks.eval()


def scene(settings: PaperSettings) -> list[np.ndarray]:
    """A clip of the largest frames: a drifting texture, with detail at every scale."""
    frames, width = settings.length + 1, settings.long_side
    size = settings.short_side, width + DRIFT * frames
    layers = [
        functional.interpolate(torch.randn(1, 3, n, n), size, mode="bilinear") for n in (4, 16, 64, 256)
    ]
    texture = (128 + 40 * torch.cat(layers).sum(0)).clamp(0, 255).byte().permute(1, 2, 0)
    return [texture[:, DRIFT * frame :][:, :width].contiguous().numpy() for frame in range(frames)]


def random_boxes(count: int) -> Tensor:
    """(count, 4) corners from 0 to 1, with sides from 5% to 60% of the frame's."""
    side = 0.05 + 0.55 * torch.rand(count, 2)
    corner = torch.rand(count, 2) * (1 - side)
    return torch.cat([corner, corner + side], 1)
