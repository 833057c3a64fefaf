"""How closely tubelets follow their ideal ones: Kang et al., Table 1."""

import numpy as np
from numpy.typing import NDArray

from tubelet.evaluation.overlap import paired_iou


def tubelet_errors(found: NDArray[np.float32], ideal: NDArray[np.float32]) -> dict[str, float]:
    """found, ideal: (N, 4) corners, pixels; a row is one frame of one tubelet.

    MAD is the mean absolute difference of a coordinate. MRD divides each by the ideal box's width or height.
    """
    difference = np.abs(found.astype(np.float64) - ideal)
    sides = np.tile(ideal[:, 2:] - ideal[:, :2], 2)
    return {
        "MAD": float(difference.mean()),
        "MRD": float((difference / sides).mean()),
        "IoU": float(paired_iou(found, ideal).mean()),
    }
