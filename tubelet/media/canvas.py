"""A picture to draw on: RGB, or an encoder's YUV planes, which saves two conversions a frame."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image, ImageDraw

if TYPE_CHECKING:
    import av

Colour = tuple[int, int, int]  # RGB
Weights = tuple[float, float, float]  # of red, green and blue in luma
BLACK = 0, 0, 0


class Canvas:
    """Its methods take pixels of the whole picture, and RGB."""

    def __init__(self, planes: Sequence[Image.Image], weights: Weights | None = None) -> None:
        """One RGB image; or with `weights`, Y and then U and V at half its size."""
        self._weights = weights
        self._layers = [(ImageDraw.Draw(plane), 2 if number else 1) for number, plane in enumerate(planes)]

    @classmethod
    def on_planes(cls, picture: "av.VideoFrame", weights: Weights) -> "Canvas":
        buffers: Sequence[Any] = picture.planes
        planes = [Image.frombuffer("L", (b.width, b.height), b, "raw", "L", b.line_size, 1) for b in buffers]
        for plane in planes:
            plane.readonly = 0  # or Pillow would draw on a copy
        return cls(planes, weights)

    def line(self, points: Sequence[float], colour: Colour, width: int) -> None:
        """points: x, y, x, y..."""
        half = [value / 2 for value in points] if self._weights else points
        for (draw, step), ink in zip(self._layers, _inks(colour, self._weights), strict=True):
            draw.line(half if step > 1 else points, ink, -(-width // step))

    def box(self, box: Sequence[float], colour: Colour, width: int) -> None:
        for (draw, step), ink in zip(self._layers, _inks(colour, self._weights), strict=True):
            draw.rectangle([value / step for value in box], None, ink, -(-width // step))

    def tag(self, left: int, top: int, text: Image.Image, colour: Colour) -> None:
        """text: a mask, drawn in black on the colour. The corner and the size must be even."""
        for (draw, step), ink in zip(self._layers, _inks(colour, self._weights), strict=True):
            right, bottom = (left + text.width) // step - 1, (top + text.height) // step - 1
            draw.rectangle((left // step, top // step, right, bottom), ink)
        self._layers[0][0].bitmap((left, top), text, _inks(BLACK, self._weights)[0])


@functools.lru_cache(4096)
def _inks(colour: Colour, weights: Weights | None) -> tuple[Any, ...]:
    """The colour's value in each plane, in limited range."""
    if weights is None:
        return (colour,)
    luma = sum(weight * value for weight, value in zip(weights, colour, strict=True))
    blue, red = ((colour[each] - luma) / (1 - weights[each]) for each in (2, 0))
    return round(16 + 219 * luma / 255), round(128 + 112 * blue / 255), round(128 + 112 * red / 255)
