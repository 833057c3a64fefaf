"""Box arithmetic in NumPy."""

import numpy as np
from numpy.typing import NDArray


def iou(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float64]:
    """first: (N, 4) and second: (M, 4) corners -> (N, M) intersection over union."""
    return paired_iou(first[:, None], second[None])


def paired_iou(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float64]:
    """The same for boxes (..., 4) that broadcast against each other."""
    a, b = first.astype(np.float64), second.astype(np.float64)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return shared / np.maximum(union, np.finfo(float).tiny)


def in_fractions(boxes: NDArray[np.float32]) -> bool:
    """Whether boxes (N, 4) that should be in pixels seem to be in fractions of the frame."""
    return bool((boxes[:, 2:] > boxes[:, :2]).all(1).any() and np.abs(boxes).max() <= 2 and (boxes % 1).any())
