"""Clip mode: draws each box towards its tubelet's course, since a detector's boxes jitter."""

import torch
from torch import Tensor

from tubelet.models.boxes import centres, corners, sides

# For the centre and for the sides: the deviation in seconds, the share of the way, and its most in sides.
CENTRE, SIDES = (0.15, 0.3, 0.05), (0.35, 0.7, 0.15)


def smooth(boxes: Tensor, weights: Tensor, times: Tensor) -> Tensor:
    """boxes: (B, N, T, 4); weights: (B, N, T); times: (B, 1, T)."""
    side = sides(boxes)

    def drawn(values: Tensor, span: float, share: float, most: float) -> Tensor:
        step = share * _to_line(values, weights, times / span)
        return values + torch.maximum(torch.minimum(step, most * side), -most * side)

    return corners(drawn(centres(boxes), *CENTRE), drawn(side, *SIDES))


def _to_line(values: Tensor, weights: Tensor, times: Tensor) -> Tensor:
    """The step (B, N, T, 2) from each entry's values to a line fitted to the entries around it."""
    apart = (times[..., None, :] - times[..., None]).clamp(-6, 6)
    near = torch.exp(-0.5 * apart**2)
    weighed = torch.cat([weights[..., None], weights[..., None] * values], -1)
    (total, sums), (moment, moments) = (
        (kernel @ weighed).split([1, 2], -1) for kernel in (near, near * apart)
    )
    spread = (near * apart**2) @ weights[..., None] + 0.02 * total  # a lone entry has no slope
    offset = spread * (sums - total * values) - moment * (moments - moment * values)
    return offset / (total * spread - moment**2 + 1e-3)
