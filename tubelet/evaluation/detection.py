"""Measures of boxes, whatever their ids: average precision, recall and CorLoc."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tubelet.boxes import iou
from tubelet.media.mot import Rows

Pairs = Iterable[tuple[Rows, Rows]]  # each sequence's true boxes, and those found
SLACK = 10  # pixels by which ImageNet VID lets a small box be off


def average_precision(sequences: Pairs, *, min_iou: float = 0.5, small_objects: bool = False) -> float:
    """From 0 to 1, for pairs of true and found boxes: the area under the all-point precision envelope.

    Labels are not compared: for one class's AP, pass that class's rows. With no true box it is 0.
    small_objects: ask less overlap of a small true box, as ImageNet VID does.
    """
    pairs = list(sequences)
    return _area(pairs, [_hits(truth, found, min_iou, small_objects) for truth, found in pairs])


def each_and_combined_precision(pairs: list[tuple[Rows, Rows]]) -> list[float]:
    """`average_precision` of each pair, and then of all. Boxes are matched once for both."""
    hits = [_hits(truth, found, 0.5, small_objects=False) for truth, found in pairs]
    return [*(_area([pair], [own]) for pair, own in zip(pairs, hits, strict=True)), _area(pairs, hits)]


def _area(pairs: list[tuple[Rows, Rows]], matches: list[NDArray[np.bool_]]) -> float:
    true_count = sum(len(truth) for truth, _ in pairs)
    if not true_count:
        return 0.0
    scores = np.concatenate([found.scores for _, found in pairs])
    hits = np.concatenate(matches)[np.argsort(-scores, kind="stable")]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[hits].sum() / true_count)


def class_precisions(sequences: Pairs) -> dict[str, float]:
    """ImageNet VID's AP of each class that has a true box. Their mean is the mAP."""
    pairs = list(sequences)
    labels = sorted({label for truth, _ in pairs for label in np.unique(truth.labels).tolist()})
    return {label: average_precision(_of_class(pairs, label), small_objects=True) for label in labels}


def recall(sequences: Pairs) -> float:
    """The share of true boxes that some found box of their frame overlaps by over 0.5, whatever its label."""
    covered = [
        iou(true.boxes, found.boxes).max(1, initial=0) > 0.5 for true, found in _labelled_frames(sequences)
    ]
    return float(np.concatenate(covered).mean()) if covered else 0.0


def corloc(sequences: Pairs) -> float:
    """CorLoc as on YouTube-Objects, the mean over classes.

    Of the frames that hold a class, the share whose best box of that class overlaps a true one by over 0.5.
    """
    located = defaultdict(list)
    for true, found in _labelled_frames(sequences):
        for label in set(true.labels.tolist()):
            ((objects, boxes),) = _of_class([(true, found)], label)
            best = boxes.boxes[np.argsort(-boxes.scores, kind="stable")[:1]]
            located[label].append(iou(best, objects.boxes).max(initial=0) > 0.5)
    return float(np.mean([np.mean(frames) for frames in located.values()])) if located else 0.0


def _of_class(sequences: Pairs, label: str) -> Pairs:
    return [(truth[truth.labels == label], found[found.labels == label]) for truth, found in sequences]


def _labelled_frames(sequences: Pairs) -> Pairs:
    for pair in sequences:
        truth, found = (rows[np.argsort(rows.frames, kind="stable")] for rows in pair)
        yield from ((truth.on_frame(frame), found.on_frame(frame)) for frame in np.unique(truth.frames))


def _hits(truth: Rows, found: Rows, min_iou: float, small_objects: bool) -> NDArray[np.bool_]:
    """In order of score, each box takes the free true box of its frame that it overlaps most."""
    truth = truth[np.argsort(truth.frames, kind="stable")]
    order = np.lexsort((-found.scores, found.frames))
    hits = np.zeros(len(found), bool)
    for rows in np.split(order, np.flatnonzero(np.diff(found.frames[order])) + 1):
        if not len(rows):
            continue
        true = truth.on_frame(int(found.frames[rows[0]])).boxes
        sides = true[:, 2:] - true[:, :2]
        needed = np.minimum(min_iou, (sides / (sides + SLACK)).prod(1)) if small_objects else min_iou
        overlap = iou(found.boxes[rows], true)
        overlap[overlap < needed] = -1
        for row, candidates in zip(rows, overlap, strict=True):
            if candidates.max(initial=-1) >= 0:
                hits[row] = True
                overlap[:, candidates.argmax()] = -1
    return hits
