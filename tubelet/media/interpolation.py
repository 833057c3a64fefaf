"""Finds the boxes of a track that linear interpolation can stand in for."""

import math

TOLERANCE = 0.03  # of a box's shorter side, by which interpolation may miss it; at least a pixel

Sample = tuple[float, list[float]]  # a time or a frame's number, and the corners in pixels


class Segment:
    """A straight stretch of a track, from a box that is kept."""

    def __init__(self, start: Sample) -> None:
        self._start = start
        self._slopes = [(-math.inf, math.inf)] * 4  # from the start, that pass near every box since

    def extends(self, last: Sample, following: Sample) -> bool:
        """Whether it can end at `following` in place of `last`. Ask for each box in turn, until it cannot."""
        (start, origins), (x0, y0, x1, y1) = self._start, last[1]
        near, far = last[0] - start, following[0] - start
        if near <= 0:
            return False
        slack = max(1.0, TOLERANCE * min(x1 - x0, y1 - y0))
        for corner, origin in enumerate(origins):
            (low, high), offset = self._slopes[corner], last[1][corner] - origin
            low, high = max(low, (offset - slack) / near), min(high, (offset + slack) / near)
            self._slopes[corner] = low, high
            if not low <= (following[1][corner] - origin) / far <= high:
                return False
        return True
