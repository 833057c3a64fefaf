"""Random numbers and paths for generated clips."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * math.exp(rng.random() * math.log(high / low))


def wander(rng: Rng, times: Floats, count: int, slowest: float = 0.5, fastest: float = 6) -> Floats:
    """Smooth noise (T, count) of about unit size. Its rates are in radians a second."""
    rate, phase = rng.random((2, count, 2))
    return np.sin(slowest * (fastest / slowest) ** rate * times[:, None, None] + 2 * np.pi * phase).sum(-1)


def integrate(rates: Floats, times: Floats) -> Floats:
    """The integral of rates (T, ...) over times (T,), zero at the middle frame."""
    total = np.cumsum(rates.T * np.diff(times, prepend=times[0]), -1).T
    return total - total[len(times) // 2]
