"""Average precision of boxes, whatever their ids."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tubelet.evaluation.overlap import iou
from tubelet.media.mot import Rows


def average_precision(sequences: Iterable[tuple[Rows, Rows]], *, min_iou: float = 0.5) -> float:
    """From 0 to 1, for pairs of true and found boxes: the area under the all-point precision envelope.

    Labels are not compared: for one class's AP, pass that class's rows. With no true box it is 0.
    """
    pairs = list(sequences)
    true_count = sum(len(truth) for truth, _ in pairs)
    if not true_count:
        return 0.0
    scores = np.concatenate([found.scores for _, found in pairs])
    hits = np.concatenate([_hits(truth, found, min_iou) for truth, found in pairs])
    hits = hits[np.argsort(-scores, kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[hits].sum() / true_count)


def _hits(truth: Rows, found: Rows, min_iou: float) -> NDArray[np.bool_]:
    """In order of score, each box takes the free true box of its frame that it overlaps most."""
    truth = truth[np.argsort(truth.frames, kind="stable")]
    order = np.lexsort((-found.scores, found.frames))
    hits = np.zeros(len(found), bool)
    for rows in np.split(order, np.flatnonzero(np.diff(found.frames[order])) + 1):
        if not len(rows):
            continue
        overlap = iou(found.boxes[rows], truth.on_frame(int(found.frames[rows[0]])).boxes)
        for row, candidates in zip(rows, overlap, strict=True):
            if candidates.max(initial=-1) >= min_iou:
                hits[row] = True
                overlap[:, candidates.argmax()] = -1
    return hits
