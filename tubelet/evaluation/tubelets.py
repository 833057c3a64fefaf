"""How closely tubelets follow their ideal ones: Kang et al., Table 1."""

import numpy as np
from numpy.typing import NDArray

from tubelet.boxes import paired_iou
from tubelet.media.mot import Rows

LENGTH = 20


def true_tubelets(truth: Rows, first: int) -> NDArray[np.float32]:
    """(N, LENGTH, 4): the objects that are labelled in every frame from `first` on."""
    rows = truth[(truth.frames >= first) & (truth.frames < first + LENGTH)]
    ids, counts = np.unique(rows.ids, return_counts=True)
    tubelets = [rows.boxes[rows.ids == each] for each in ids[counts == LENGTH]]
    return np.array(tubelets, np.float32).reshape(-1, LENGTH, 4)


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
