"""The pictures that clips are made from: labelled sequences, stills, and textures cut from both."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

HEIGHT, WIDTH = 512, 768  # every frame is stored at this size: 1.2 MB
TEXTURES, TEXTURE_SIDE = 768, 128


@dataclass(frozen=True)
class Sequence:
    """Consecutive frames, or one still."""

    images: list[NDArray[np.uint8]]  # each (HEIGHT, WIDTH, 3) RGB
    frames: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # (N,) of each box
    ids: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # (N,)
    boxes: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 4), np.float32))  # from 0 to 1
    frame_rate: float = 1.0
    weight: float = 1.0  # its share of the clips, relative to other sequences

    @cached_property
    def _rows(self) -> list[NDArray[np.int64]]:
        order = np.argsort(self.frames, kind="stable")
        return np.split(order, np.searchsorted(self.frames[order], np.arange(1, len(self.images))))

    def tracks(self, frames: NDArray[np.int64]) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The boxes (T, N, 4) in stored pixels, NaN where there is none, and their visibility (T, N)."""
        rows = [self._rows[frame] for frame in frames]
        ids = np.unique(self.ids[np.concatenate(rows)])
        boxes = np.full((len(frames), len(ids), 4), np.nan)
        for each, chosen in zip(boxes, rows, strict=True):
            each[np.searchsorted(ids, self.ids[chosen])] = self.boxes[chosen] * [WIDTH, HEIGHT, WIDTH, HEIGHT]
        # What overlaps in a still moves as one picture, so nothing there is ever lost from sight.
        return boxes, _visibility(boxes) if len(self.images) > 1 else np.ones(boxes.shape[:2])


def _visibility(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The share of each box (T, N, 4) that no other hides. On the ground, the lower edge is the nearer."""
    own, other = boxes[:, :, None], boxes[:, None]
    shared = np.minimum(own[..., 2:], other[..., 2:]) - np.maximum(own[..., :2], other[..., :2])
    hidden = shared.clip(0).prod(-1) / (own[..., 2:] - own[..., :2]).prod(-1).clip(1)
    return np.where(other[..., 3] > own[..., 3], 1 - hidden, 1).prod(-1)


class Dataset:
    def __init__(self, sequences: list[Sequence], seed: int) -> None:
        self.sequences = sequences
        self._shares = np.cumsum([sequence.weight for sequence in sequences])
        rng = np.random.default_rng(seed)
        textures, colours = zip(*(self._texture(rng) for _ in range(TEXTURES)), strict=True)
        self.textures = np.stack(textures)  # (TEXTURES, TEXTURE_SIDE, TEXTURE_SIDE, 3) int8, about zero
        self.colours = np.stack(colours)  # (TEXTURES, 3) the mean that was taken from each

    def pick(self, rng: np.random.Generator) -> Sequence:
        return self.sequences[np.searchsorted(self._shares, rng.uniform(0, self._shares[-1]))]

    def _texture(self, rng: np.random.Generator) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        images, side = self.pick(rng).images, rng.integers(TEXTURE_SIDE, HEIGHT)
        x, y = rng.integers([WIDTH - side, HEIGHT - side])
        crop = images[rng.integers(len(images))][y : y + side, x : x + side]
        crop = np.rot90(crop, int(rng.integers(4)))
        texture = cv2.resize(crop, (TEXTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
        colour = texture.mean((0, 1))
        texture -= colour
        # Bare walls and skies are common, and would leave most objects with no pattern at all.
        return (texture * (45 / (texture.std() + 8)) ** 0.6).clip(-127, 127).astype(np.int8), colour
