"""A simulated camera: how it moves, and what its lens, sensor and codec do to a picture."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from tubelet.training.sampling import Floats, Rng, integrate, log_uniform, wander


def camera_motion(rng: Rng, times: Floats, size: Floats) -> Floats:
    """(T, 3, 3): from where a point is on the middle frame to where it is on each. size: width and height."""
    motion = np.tile(np.eye(3), (len(times), 1, 1))
    if rng.random() < 0.3:
        return motion
    rates = wander(rng, times, 4, 0.3, 7) * [1, rng.uniform(0.1, 0.8), 1, 1]
    pan, zoom, roll = log_uniform(rng, 3, 130), log_uniform(rng, 0.01, 0.45), log_uniform(rng, 0.002, 0.1)
    path = integrate(rates * [pan, pan, zoom, roll], times)
    shift = path[:, :2] + rng.normal(0, log_uniform(rng, 0.05, 5), (len(times), 2))
    if rng.random() < 0.1:  # a jolt
        shift[rng.integers(len(times)) :] += rng.normal(0, 12, 2)
    turn = np.exp(path[:, 2] + 1j * path[:, 3])
    motion[:, :2, :2] = np.stack([turn.real, -turn.imag, turn.imag, turn.real], -1).reshape(-1, 2, 2)
    motion[:, :2, 2] = shift - shift[len(times) // 2] + size / 2 - motion[:, :2, :2] @ (size / 2)
    return motion


def film(image: NDArray[np.uint8], warp: Floats, size: tuple[int, int], blur: Floats) -> NDArray[np.uint8]:
    """`image` under `warp` (3, 3), smeared by `blur` (2,) pixels. size: width and height."""
    # OpenCV counts from the first pixel's centre, and boxes from its corner.
    affine = np.column_stack([warp[:2, :2], warp[:2, 2] + warp[:2, :2].sum(1) / 2 - 0.5])
    view = cv2.warpAffine(image, affine, size, borderMode=cv2.BORDER_REFLECT)
    width, height = 1 + 2 * (np.abs(blur).clip(0, 12) / 2).round().astype(int)
    return np.asarray(cv2.blur(view, (width, height)) if width * height > 1 else view, np.uint8)


def veil(rng: Rng, images: NDArray[np.uint8], times: Floats) -> None:
    """Lets patches of shade, glare or smoke come and go over images (T, H, W, 3)."""
    cells, size = int(rng.integers(3, 10)), images.shape[2:0:-1]
    density = wander(rng, times, cells * cells).clip(0, 1.5).astype(np.float32) * rng.uniform(0.1, 0.45)
    colour = np.full(images.shape[1:], rng.choice([10, 200]) + rng.uniform(0, 30, 3), np.uint8)
    for image, each in zip(images, density, strict=True):
        alpha = cv2.resize(each.reshape(cells, cells), size)
        image[:] = cv2.blendLinear(image, colour, 1 - alpha, alpha)


@cache
def _grain() -> NDArray[np.uint8]:
    return np.random.default_rng(0).normal(128, 32, 1 << 21).clip(0, 255).astype(np.uint8)


def develop(rng: Rng, images: NDArray[np.uint8], times: Floats) -> None:
    """Gives images (T, H, W, 3) a camera's colours, drifting exposure, softness, noise and compression."""
    night, grey = rng.random(2) < [0.12, 0.06]
    mix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.2 else np.eye(3)
    mix = (1 / 3 + (mix - 1 / 3) * rng.uniform(0.5, 1.3) * (not grey)) * rng.uniform(0.92, 1.08, (3, 1))
    mix *= rng.uniform(0.25, 0.6) if night else log_uniform(rng, 0.7, 1.35)
    exposure = np.exp(wander(rng, times, 1)[:, 0] * log_uniform(rng, 0.003, 0.15))
    haze, noise = rng.uniform(-12, 30), log_uniform(rng, 2, 9) if night else log_uniform(rng, 0.4, 4)
    softness = rng.uniform(0.4, 1.1) * (rng.random() < 0.45)
    quality = int(rng.integers(35, 90)) if rng.random() < 0.3 else 0
    for image, gain in zip(images, exposure, strict=True):
        cv2.transform(image, np.column_stack([mix * gain, np.full(3, haze)]), image)
        if softness:
            cv2.GaussianBlur(image, (3, 3), softness * rng.uniform(0.8, 1.2), image)
        grain = _grain()[rng.integers(len(_grain()) - image.size) :][: image.size].reshape(image.shape)
        cv2.addWeighted(image, 1, grain, noise / 32, -4 * noise, image)
        if quality:
            coded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
            image[:] = cv2.imdecode(coded, cv2.IMREAD_COLOR)
