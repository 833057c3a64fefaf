"""Draws boxes, labels, trails and counts on frames."""

import colorsys
import functools
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tubelet.analytics.counting import Counter
from tubelet.analytics.points import POINTS
from tubelet.frame import Frame
from tubelet.media.canvas import Canvas, Colour
from tubelet.media.lettering import lettering

TRAIL_SECONDS, TRAIL_STEP = 1.5, 0.1
CROWD = 30  # objects; among more, trails are shorter in proportion
STEADY_SECONDS = 1.0  # for which a label that had to give way stays as it is, so that none flickers
WHITE = 255, 255, 255
GOLDEN_RATIO = 0.618033988749895


@functools.lru_cache(4096)
def colour_of(track: int) -> Colour:
    """Light enough for black text, and far in hue from the ids next to it."""
    red, green, blue = colorsys.hsv_to_rgb(track * GOLDEN_RATIO % 1, 0.65, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


@dataclass
class _Drawn:
    trail: deque[tuple[float, float, float]] = field(default_factory=deque)  # time, x, y
    form: int = 0  # of its label: 0 with the class, 1 the id alone, 2 none
    since: float = -math.inf  # when that was chosen


class Painter:
    """Remembers the trails, so give it the frames of one video in order."""

    def __init__(self, width: int, height: int, counter: Counter | None = None) -> None:
        """counter: its lines and zones are drawn, with its counts as they stand."""
        self._counter, self._width, self._height = counter or Counter(), width, height
        scale = (width * height) ** 0.5
        self._line = max(2, round(scale / 450))
        self._large, self._small = max(11, round(scale / 60)), max(9, round(scale / 85))
        self._cell = self._small // 3  # pixels, of the map of what is covered
        self._tracks: dict[int, _Drawn] = {}

    def paint(self, frame: Frame) -> NDArray[np.uint8]:
        """(H, W, 3) RGB. The frame's own image is left as it is."""
        image = Image.fromarray(frame.image).copy()
        self.draw(frame, Canvas([image]))
        return np.asarray(image)

    def draw(self, frame: Frame, canvas: Canvas) -> None:
        objects = sorted(zip(frame.ids.tolist(), frame.labels.tolist(), frame.boxes.tolist(), strict=True))
        for shape in self._counter.shapes:
            canvas.line([*shape.points.ravel().tolist(), *shape.points[0].tolist()], WHITE, self._line)
        self._forget(frame.time - TRAIL_SECONDS * min(1, CROWD / max(1, len(objects))))
        covered = np.zeros((self._height // self._cell + 1, self._width // self._cell + 1), np.uint8)
        for id, _, box in objects:
            line = (
                self._line
                if min(box[2] - box[0], box[3] - box[1]) > 20 * self._line
                else (self._line + 1) // 2
            )
            canvas.line(self._extend_trail(id, frame.time, box), colour_of(id), line)
            canvas.box(box, colour_of(id), line)
            covered[self._cells(*box)] = 1
        for id, label, box in objects:  # the oldest tracks have the first choice
            self._label(canvas, covered, id, label, box, frame.time)
        for shape in self._counter.shapes:
            text = lettering(self._counter.caption(shape), self._large)
            x, y = min(shape.points.tolist(), key=lambda point: point[1])
            canvas.tag(*self._corner(x, y - text.height, text), text, WHITE)

    def _label(
        self, canvas: Canvas, covered: NDArray[np.uint8], id: int, label: str, box: list[float], time: float
    ) -> None:
        """Above its box: in full or else the id alone, if that covers no label and little of any box."""
        track, (x0, y0, x1, y1) = self._tracks[id], box
        first = track.form if time - track.since < STEADY_SECONDS else 0
        form = 2
        for choice in range(first, 2):
            text = lettering(str(id), self._small) if choice else lettering(f"{label} {id}", self._large)
            area = text.width * text.height
            roomy = (
                choice and (x1 - x0) * (y1 - y0) > 6 * area
            )  # an id this small hides little, even of others
            if not choice and area > 2 * (x1 - x0) * (y1 - y0) and len(self._tracks) > CROWD / 3:
                continue
            left, top = self._corner(x0, y0 - text.height, text)
            under = covered[
                self._cells(left + 1, top + 1, left + text.width - 1, top + text.height - self._cell)
            ]
            if under.max(initial=0) < 2 and (
                roomy or y0 < text.height or np.count_nonzero(under) <= under.size / 4
            ):
                canvas.tag(left, top, text, colour_of(id))
                under[:], form = 2, choice
                break
        if form != track.form or not first:
            track.form, track.since = form, time

    def _corner(self, x: float, y: float, text: Image.Image) -> tuple[int, int]:
        left, top = min(int(x), self._width - text.width), min(int(y), self._height - text.height)
        return max(left, 0) & ~1, max(top, 0) & ~1

    def _cells(self, *box: float) -> tuple[slice, slice]:
        x0, y0, x1, y1 = (max(0, int(value)) // self._cell for value in box)
        return slice(y0, y1 + 1), slice(x0, x1 + 1)

    def _extend_trail(self, id: int, time: float, box: list[float]) -> list[float]:
        across, down = POINTS[self._counter.point]
        x, y = box[0] + across * (box[2] - box[0]), box[1] + down * (box[3] - box[1])
        trail = self._tracks.setdefault(id, _Drawn()).trail
        if not trail or time - trail[-1][0] >= TRAIL_STEP:
            trail.append((time, x, y))
        return [*(value for point in trail for value in point[1:]), x, y]

    def _forget(self, before: float) -> None:
        for id, track in list(self._tracks.items()):
            while len(track.trail) > 1 and track.trail[0][0] < before:
                track.trail.popleft()
            if track.trail[0][0] < before - TRAIL_STEP:
                del self._tracks[id]
