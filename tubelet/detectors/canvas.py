"""From a frame to a detector's input, and from its boxes back to the frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from tubelet.bundles.sizing import fitted_size
from tubelet.detectors.base import Image

SMALLEST_SIDE = 32


@dataclass(frozen=True)
class Canvas:
    """What a detector's pixels must look like. Colours are on a scale of 0 to 1."""

    # "stretch" fills `size`. "centre" and "corner" keep the aspect, and put the picture there on `fill`.
    place: Literal["stretch", "centre", "corner"]
    size: tuple[int, ...]  # height and width; with a `step`, the most for the short and the long side
    step: int = 0  # over 0 if the detector takes any size that is a multiple of it
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    fill: tuple[float, ...] = (114 / 255,) * 3
    bgr: bool = False

    def draw(self, image: Image, whole: tuple[int, int]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The input (1, 3, h, w), and the picture's corners in it.

        Where the size is free, a part of a frame is drawn at the scale that the `whole` would have.
        """
        given, size = np.array(image.shape[:2]), np.array(self.size)
        if self.step:
            fitted = np.array(fitted_size(*whole, self.size[0], self.size[1]))
            inner = np.maximum(np.round(given * fitted / whole), SMALLEST_SIDE).astype(int)
            size = -(-inner // self.step) * self.step
        elif self.place != "stretch":
            inner = np.maximum(np.round(given * min(size / given)), 1).astype(int)
        height, width = (size if self.place == "stretch" else inner).tolist()
        top, left = (size - (height, width)) // 2 if self.place == "centre" else (0, 0)
        resized = np.asarray(
            PIL.Image.fromarray(image).resize((width, height), PIL.Image.Resampling.BILINEAR)
        )
        pixels = np.empty((1, 3, *size), np.float32)
        for channel, plane in enumerate(pixels[0, ::-1] if self.bgr else pixels[0]):
            plane[:] = 255 * self.fill[channel]
            plane[top : top + height, left : left + width] = resized[..., channel]
            plane -= 255 * self.mean[channel]
            plane /= 255 * self.std[channel]
        return pixels, np.array([left, top, left + width, top + height], np.float32)


def to_frame(boxes: NDArray[np.float32], corners: NDArray[np.float32], image: Image) -> NDArray[np.float32]:
    """boxes: (N, 4) corners in pixels of the input, in which `image` lay at `corners`."""
    extent = np.tile(np.array(image.shape[1::-1], np.float32), 2)
    return ((boxes - np.tile(corners[:2], 2)) / np.tile(corners[2:] - corners[:2], 2)).clip(0, 1) * extent
