"""Generated backgrounds, which have the clutter that a few photographs lack."""

import cv2
import numpy as np
from numpy.typing import NDArray

from tubelet.training.dataset import HEIGHT, WIDTH
from tubelet.training.sampling import Floats, Rng, log_uniform

SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def backdrop(rng: Rng) -> NDArray[np.uint8]:
    """Dead leaves: shapes of power-law sizes dropped on each other have the edge statistics of photographs.

    In half of the pictures they are upright blocks, posts and rows of windows, as in a street.
    """
    image = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    palette = rng.uniform(10, 235, (12, 1)) + rng.normal(0, log_uniform(rng, 4, 35), (12, 3))
    built, slant = rng.random() < 0.5, rng.normal(0, 0.2)

    def fill(outline: Floats, colour: Floats) -> None:
        cv2.fillConvexPoly(image, cv2.convexHull(outline.astype(np.int32)), colour.tolist())

    for radius in np.sort(3 * rng.uniform(1e-4, 1, int(log_uniform(rng, 300, 3000))) ** -0.65)[::-1]:
        centre, colour = rng.uniform(0, [WIDTH, HEIGHT]), palette[rng.integers(12)] + rng.normal(0, 12)
        if not built or rng.random() < 0.2:
            fill(centre + rng.normal(0, radius, (8, 2)) * rng.uniform(0.2, 1, 2), colour)
            continue
        axes = np.array([[1, slant * rng.integers(-1, 2)], [0, 1]]) * radius * rng.uniform(0.05, 1.2, (2, 1))
        step = axes[rng.integers(2)] * rng.uniform(2.5, 5)
        for repeat in range(rng.integers(2, 9) if rng.random() < 0.12 else 1):
            fill(centre + repeat * step + SQUARE @ axes, colour)
    image = np.asarray(cv2.GaussianBlur(image, (3, 3), 0.6), np.uint8)
    sizes = (6, 24, 96, 256)
    shade = sum(cv2.resize(rng.normal(0, rng.uniform(1, 11), (n, n)), (WIDTH, HEIGHT)) for n in sizes)
    return (image + np.asarray(shade, np.float32)[..., None]).clip(0, 255).astype(np.uint8)
