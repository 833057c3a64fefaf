"""How much boxes overlap."""

import numpy as np
from numpy.typing import NDArray


def iou(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float64]:
    """first: (N, 4) and second: (M, 4) corners -> (N, M) intersection over union."""
    a, b = first.astype(np.float64)[:, None], second.astype(np.float64)[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return shared / np.maximum(union, np.finfo(float).tiny)
