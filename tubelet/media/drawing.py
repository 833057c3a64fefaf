"""Draws boxes, labels, trails and counts on frames."""

import colorsys
import functools
from collections import deque

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from tubelet.analytics.counting import Counter
from tubelet.frame import Frame

TRAIL_SECONDS = 1.5
WHITE = 255, 255, 255
GOLDEN_RATIO = 0.618033988749895


def colour_of(track: int) -> tuple[int, int, int]:
    """Light enough for black text, and far in hue from the ids next to it."""
    red, green, blue = colorsys.hsv_to_rgb(track * GOLDEN_RATIO % 1, 0.65, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


class Painter:
    """Remembers the trails, so give it the frames of one video in order."""

    def __init__(self, width: int, height: int, counter: Counter | None = None) -> None:
        """counter: its lines and zones are drawn, with its counts as they stand."""
        self._counter = counter or Counter()
        scale = (width * height) ** 0.5
        self._line = max(2, round(scale / 450))
        self._font = ImageFont.load_default(max(11, round(scale / 60)))
        self._tag = functools.lru_cache(1024)(self._render_tag)  # text is the dearest thing to draw
        self._trails: dict[int, deque[tuple[float, float, float]]] = {}  # time, x, y

    def paint(self, frame: Frame) -> NDArray[np.uint8]:
        """(H, W, 3) RGB. The frame's own image is left as it is."""
        objects = list(zip(frame.ids.tolist(), frame.labels.tolist(), frame.boxes.tolist(), strict=True))
        self._extend_trails(frame)
        image = Image.fromarray(frame.image)
        draw = ImageDraw.Draw(image)
        for shape in self._counter.shapes:
            draw.line([*shape.points.ravel().tolist(), *shape.points[0].tolist()], WHITE, self._line)
        for track, _, box in objects:
            draw.line([point[1:] for point in self._trails[track]], colour_of(track), self._line)
            draw.rectangle(box, outline=colour_of(track), width=self._line)
        tags = [(f"{label} {track}", colour_of(track), box[:2]) for track, label, box in objects]
        tags += [
            (self._counter.caption(s), WHITE, min(s.points.tolist(), key=lambda p: p[1]))
            for s in self._counter.shapes
        ]
        for text, colour, (x0, y0) in tags:
            tag = self._tag(text, colour)
            left, top = min(int(x0), image.width - tag.width), int(y0) - tag.height
            image.paste(tag, (max(left, 0), max(top, 0)))
        return np.asarray(image)

    def _extend_trails(self, frame: Frame) -> None:
        for track, (x0, _, x1, y1) in zip(frame.ids.tolist(), frame.boxes.tolist(), strict=True):
            self._trails.setdefault(track, deque()).append((frame.time, (x0 + x1) / 2, y1))
        for track, trail in list(self._trails.items()):
            while trail and trail[0][0] < frame.time - TRAIL_SECONDS:
                trail.popleft()
            if not trail:
                del self._trails[track]

    def _render_tag(self, text: str, colour: tuple[int, int, int]) -> Image.Image:
        width, height = self._font.getlength(text), self._font.getbbox("Ag")[3]
        tag = Image.new("RGB", (round(width) + 2 * self._line, round(height) + 2), colour)
        ImageDraw.Draw(tag).text((self._line, 0), text, "black", self._font)
        return tag
