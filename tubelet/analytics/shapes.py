"""Lines and zones, and on which side of them a point lies. Pixels, with y downwards.

Plain floats, since NumPy's cost for each call is many times that of a frame's few points.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from tubelet.errors import TubeletError

Point = tuple[float, float]

MARGIN = 0.2  # of a box's size: how far past an edge it must get to have crossed
BORDER = 2.0  # pixels from the frame's edge, where boxes are cut off
MOST_SAMPLES = 500  # of one step


class Shape(ABC):
    kind: str
    moves: tuple[str, str]  # the names of a move to the negative side, and to the positive

    def __init__(self, name: str, points: ArrayLike, valid: range, example: str) -> None:
        self.name = name
        try:
            self.points = np.array(points, float).reshape(-1, 2)
        except (TypeError, ValueError):
            self.points = np.empty((0, 2))
        if len(self.points) not in valid or not np.isfinite(self.points).all():
            raise TubeletError(f"{self.kind} {name!r}: needs {example}")

    def check_inside(self, width: int, height: int) -> None:
        low, high = self.points.min(0), self.points.max(0)
        if (high < 0).any() or (low > (width, height)).any() or high.max() <= 1:
            raise TubeletError(
                f"{self.kind} {self.name!r}: misses the frame, which is {width}x{height}; give pixels"
            )

    @abstractmethod
    def depth(self, point: Point, side: float, extent: Point) -> tuple[float, float]:
        """How far the point lies on the positive side, in margins; and how many pixels it may move and stay.

        side: the shorter one of the object's box; extent: the frame's width and height.
        """

    def is_met(self, before: Point, after: Point) -> bool:
        """Whether a step from one side to the other goes across the shape itself."""
        return True

    def depths_between(self, before: Point, after: Point, side: float, extent: Point) -> Iterator[float]:
        """Depths along a step, without its ends, wherever it might change sides more than once."""
        return iter(())


class Line(Shape):
    kind = "line"

    def __init__(self, name: str, points: ArrayLike) -> None:
        super().__init__(name, points, range(2, 3), "four numbers: X0,Y0,X1,Y1")
        (x0, y0), (x1, y1) = self.points.tolist()
        self._start, self._along = (x0, y0), (x1 - x0, y1 - y0)
        if not (length := math.hypot(*self._along)):
            raise TubeletError(f"line {name!r}: its two ends are the same point")
        normal = (y1 - y0) / length, (x0 - x1) / length
        axis = abs(normal[1]) > abs(normal[0])
        sign = math.copysign(1, normal[axis])
        self._normal = sign * normal[0], sign * normal[1]
        self.moves = ("up", "down") if axis else ("left", "right")

    def depth(self, point: Point, side: float, extent: Point) -> tuple[float, float]:
        distance = self._project(point, self._normal)
        return distance / (MARGIN * side), abs(distance)

    def is_met(self, before: Point, after: Point) -> bool:
        near, far = self._project(before, self._normal), self._project(after, self._normal)
        place = self._project(_between(before, after, near / (near - far or 1)), self._along)
        return 0 <= place <= self._along[0] ** 2 + self._along[1] ** 2

    def _project(self, point: Point, onto: Point) -> float:
        return (point[0] - self._start[0]) * onto[0] + (point[1] - self._start[1]) * onto[1]


class Zone(Shape):
    kind, moves = "zone", ("exit", "enter")

    def __init__(self, name: str, points: ArrayLike) -> None:
        super().__init__(name, points, range(3, 1000), "three or more corners: X0,Y0,X1,Y1,X2,Y2...")
        self._edges = np.hstack([self.points, np.roll(self.points, -1, 0)]).tolist()
        area = abs(sum(x0 * y1 - x1 * y0 for x0, y0, x1, y1 in self._edges)) / 2
        if area < 1:
            raise TubeletError(f"zone {name!r}: has no area; give its corners in order around it, in pixels")
        # Or no box could enter a narrow zone. Of a band it leaves the middle quarter, which no step misses.
        self._widest_margin = 0.75 * area / sum(math.dist(edge[:2], edge[2:]) for edge in self._edges)

    def depth(self, point: Point, side: float, extent: Point) -> tuple[float, float]:
        (x, y), right, bottom = point, extent[0] - BORDER, extent[1] - BORDER
        inside, nearest, room = False, max(extent), math.inf
        for x0, y0, x1, y1 in self._edges:
            across, down, dx, dy = x1 - x0, y1 - y0, x - x0, y - y0
            if (y0 > y) != (y1 > y) and (across * dy > down * dx) == (down > 0):
                inside = not inside
            share = (dx * across + dy * down) / (across * across + down * down or 1)
            share = 0 if share < 0 else 1 if share > 1 else share
            distance = math.hypot(dx - share * across, dy - share * down)
            if distance < room:
                room = distance
            # Points that the frame cuts off stay on its border, so an edge along the border is never near.
            if distance < nearest and not (
                x0 <= BORDER >= x1 or y0 <= BORDER >= y1 or x0 >= right <= x1 or y0 >= bottom <= y1
            ):
                nearest = distance
        return (nearest if inside else -nearest) / self._margin(side), room

    def depths_between(self, before: Point, after: Point, side: float, extent: Point) -> Iterator[float]:
        length = math.dist(before, after)
        done = least = max(self._margin(side) / 2, length / MOST_SAMPLES)
        while done < length:
            depth, room = self.depth(_between(before, after, done / length), side, extent)
            yield depth
            done += max(least, room if abs(depth) >= 2 else 0)

    def _margin(self, side: float) -> float:
        return min(MARGIN * side, self._widest_margin)


def _between(before: Point, after: Point, share: float) -> Point:
    return before[0] + share * (after[0] - before[0]), before[1] + share * (after[1] - before[1])
