"""Whether two runs of a stage agree. Export and the GPU back ends share these measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.boxes import iou

TOLERANCE = 1e-3  # of each value in FP32, both absolute and relative
# On average, likewise. Noise holds 8 bits only loosely; benchmarks/detector_precision.py measures their AP.
MEAN_TOLERANCE = {"fp16": 0.005, "int8": 0.1, "uint8": 0.1}
SPARED = 0.1  # of a GPU's values: another order of sums, or of equal scores, tips some choices
HALF_SUMS = 4  # times the error, where a GPU also adds in 16 bits
HIGH_SCORE, OF_THE_BEST = 0.5, 0.9  # a score is high above the first, and above that share of the best one
SCORE_TOLERANCE, LEAST_IOU = 0.3, 0.7

Arrays = Sequence[NDArray[Any]]


def difference(
    found: NDArray[Any], expected: NDArray[Any], precision: str, strict: bool = True
) -> str | None:
    """How `found`, computed at `precision`, is wrong. strict: both ran on one machine's CPU."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype} {found.shape} for {expected.dtype} {expected.shape}"
    floats = expected.dtype.kind == "f"
    if precision == "fp32":
        tolerance = TOLERANCE * floats
        wrong = np.count_nonzero(~np.isclose(found, expected, tolerance, tolerance))
        return f"{wrong} of {found.size} values" if wrong > (0 if strict else SPARED * found.size) else None
    if not floats or not found.size:  # rounding may rightly tip a choice
        return None
    error, magnitude = np.abs(found - expected).mean(), np.abs(expected).mean()
    limit = MEAN_TOLERANCE[precision] * (1 if strict or precision != "fp16" else HALF_SUMS)
    return None if error <= limit * (1 + magnitude) else f"by {error:.3g} on average"


def detections_difference(found: Arrays, expected: Arrays) -> str | None:
    """Each is boxes (1, N, 4), scores and classes (1, N), in any order. Only high scores count."""
    least = max(HIGH_SCORE, OF_THE_BEST * expected[1].max(initial=0))
    for ours, theirs, fault in ((expected, found, "lost"), (found, expected, "made up")):
        high = ours[1][0] >= least
        boxes, scores, classes = (column[0][high] for column in ours)
        same = (iou(boxes, theirs[0][0]) >= LEAST_IOU) & (classes[:, None] == theirs[2])
        matched = (same & (np.abs(scores[:, None] - theirs[1]) <= SCORE_TOLERANCE)).any(1)
        if not matched.all():
            return f"{np.count_nonzero(~matched)} of {len(matched)} objects are {fault}"
    return None
