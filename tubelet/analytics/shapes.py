"""Lines and zones, and on which side of them a point lies. Pixels, with y downwards."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tubelet.errors import TubeletError

Floats = NDArray[np.float64]

MARGIN = 0.2  # of a box's size: how far past an edge it must get to have crossed
BORDER = 2.0  # pixels from the frame's edge, where boxes are cut off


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
    def depths(self, feet: Floats, sizes: Floats, extent: Floats) -> Floats:
        """How far each point (N, 2) lies on the positive side, in margins of a box of its size (N, 2).

        extent: the frame's width and height.
        """


class Line(Shape):
    kind = "line"

    def __init__(self, name: str, points: ArrayLike) -> None:
        super().__init__(name, points, range(2, 3), "four numbers: X0,Y0,X1,Y1")
        self._along = self.points[1] - self.points[0]
        if not self._along.any():
            raise TubeletError(f"line {name!r}: its two ends are the same point")
        normal = self._along[::-1] * (1, -1) / np.hypot(*self._along)
        axis = abs(normal).argmax()
        self._normal, self.moves = normal * np.sign(normal[axis]), (("left", "right"), ("up", "down"))[axis]

    def depths(self, feet: Floats, sizes: Floats, extent: Floats) -> Floats:
        return (feet - self.points[0]) @ self._normal / (MARGIN * sizes.min(1))

    def is_met(self, before: Floats, after: Floats) -> bool:
        """Whether a step from one side to the other passes between the ends."""
        share = (self.points[0] - before) @ self._normal / ((after - before) @ self._normal or 1)
        place = (before + share * (after - before) - self.points[0]) @ self._along
        return bool(0 <= place <= self._along @ self._along)


class Zone(Shape):
    kind, moves = "zone", ("exit", "enter")

    def __init__(self, name: str, points: ArrayLike) -> None:
        super().__init__(name, points, range(3, 1000), "three or more corners: X0,Y0,X1,Y1,X2,Y2...")
        self._ends = np.roll(self.points, -1, 0)
        (x0, y0), (x1, y1) = self.points.T, self._ends.T
        area = abs((x0 * y1 - x1 * y0).sum()) / 2
        if area < 1:
            raise TubeletError(f"zone {name!r}: has no area; give its corners in order around it, in pixels")
        self._widest_margin = area / np.hypot(x1 - x0, y1 - y0).sum()  # or no box could enter a narrow zone

    def depths(self, feet: Floats, sizes: Floats, extent: Floats) -> Floats:
        starts, ends = self.points, self._ends
        edges, offsets = ends - starts, feet[:, None] - starts
        level = (starts[:, 1] > feet[:, 1:]) != (ends[:, 1] > feet[:, 1:])
        turn = edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0]
        inside = (level & ((turn > 0) == (edges[:, 1] > 0))).sum(1) % 2 == 1
        share = ((offsets * edges).sum(2) / np.maximum((edges**2).sum(1), 1e-9)).clip(0, 1)
        distances = np.linalg.norm(offsets - share[..., None] * edges, axis=2)
        # Feet that the frame cuts off stay on its border, so an edge along the border is never near.
        border = ((np.maximum(starts, ends) <= BORDER) | (np.minimum(starts, ends) >= extent - BORDER)).any(1)
        nearest = distances[:, ~border].min(1, initial=extent.max())
        return np.where(inside, nearest, -nearest) / np.minimum(MARGIN * sizes.min(1), self._widest_margin)
