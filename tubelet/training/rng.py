"""Seeded random tensors, drawn on the training device."""

import math

import torch
from torch import Tensor


class Rng:
    def __init__(self, seed: int, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def scale(self, low: float, high: float, *shape: int) -> Tensor:
        """Uniform in the logarithm."""
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def flag(self, probability: float | Tensor, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def pick(self, weights: Tensor, count: int) -> Tensor:
        """`count` indices into the last axis of `weights` (..., M), with replacement: (..., count)."""
        race = self.uniform(1e-9, 1, *weights.shape[:-1], count, weights.shape[-1]).log()
        return (race / (weights[..., None, :] + 1e-12)).argmax(-1)

    def wander(self, clips: int, frames: int, *shape: int) -> Tensor:
        """Smooth paths from zero, (clips, frames, *shape), whose steps are about 1 long."""
        time = torch.arange(frames, device=self.device).view(1, frames, *[1] * len(shape), 1)
        rate, phase = self.scale(0.03, 0.7, clips, 1, *shape, 2), self.uniform(0, 6.283, clips, 1, *shape, 2)
        return (((rate * time + phase).sin() - phase.sin()) / rate).sum(-1)
