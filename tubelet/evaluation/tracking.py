"""HOTA, MOTA and IDF1, computed by TrackEval under MOTChallenge's rules."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tubelet.boxes import iou
from tubelet.errors import TubeletError
from tubelet.media.mot import GroundTruth, Rows, check_tracks


@dataclass(frozen=True)
class TrackingScores:
    """Percentages, and a count."""

    hota: float
    det_a: float
    ass_a: float
    mota: float
    idf1: float
    id_switches: int


@dataclass(frozen=True)
class TrackingReport:
    combined: TrackingScores  # over the boxes of all sequences, not the mean of their scores
    each: list[TrackingScores]


def score_tracks(sequences: Iterable[tuple[GroundTruth, Rows]]) -> TrackingReport:
    """Score pairs of a sequence and its tracks. Labels are not compared."""
    try:
        from trackeval.metrics import CLEAR, HOTA, Identity
    except ModuleNotFoundError:
        raise TubeletError(
            'scoring needs TrackEval; in a clone of Tubelet, run: pip install ".[eval]"'
        ) from None

    metrics = HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})
    prepared = (_prepare(labelled, tracks) for labelled, tracks in sequences)
    each = [[metric.eval_sequence(data) for metric in metrics] for data in prepared]
    if not each:
        raise TubeletError("nothing to score: give at least one sequence with its tracks")
    combined = [
        metric.combine_sequences(dict(enumerate(results)))
        for metric, results in zip(metrics, zip(*each, strict=True), strict=True)
    ]
    return TrackingReport(_scores(*combined), [_scores(*results) for results in each])


def _prepare(labelled: GroundTruth, tracks: Rows) -> dict[str, Any]:
    """One sequence as TrackEval's metrics take it: lists by frame, with ids numbered from 0."""
    check_tracks(tracks, "tracks")
    truth, ignored, tracks = (
        rows[np.argsort(rows.frames, kind="stable")] for rows in (labelled.truth, labelled.ignored, tracks)
    )
    true_ids, track_ids = np.unique(truth.ids), np.unique(tracks.ids)
    data: dict[str, Any] = defaultdict(list)
    for frame in np.union1d(truth.frames, tracks.frames).tolist():
        true = truth.on_frame(frame)
        found = _without_distractors(tracks.on_frame(frame), true, ignored.on_frame(frame))
        data["gt_ids"].append(np.searchsorted(true_ids, true.ids))
        data["tracker_ids"].append(np.searchsorted(track_ids, found.ids))
        data["similarity_scores"].append(iou(true.boxes, found.boxes))
    return data | {
        "num_timesteps": len(data["gt_ids"]),
        "num_gt_ids": len(true_ids),
        "num_tracker_ids": len(track_ids),
        "num_gt_dets": len(truth),
        "num_tracker_dets": sum(map(len, data["tracker_ids"])),
    }


def _without_distractors(found: Rows, true: Rows, ignored: Rows) -> Rows:
    from scipy.optimize import linear_sum_assignment

    distractor = np.concatenate([np.zeros(len(true), bool), ignored.labels == "distractor"])
    if not distractor.any():
        return found
    overlap = iou(np.concatenate([true.boxes, ignored.boxes]), found.boxes)
    overlap[overlap < 0.5] = 0
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    return found[np.delete(np.arange(len(found)), columns[distractor[rows] & (overlap[rows, columns] > 0)])]


def _scores(hota: dict[str, Any], clear: dict[str, Any], identity: dict[str, Any]) -> TrackingScores:
    return TrackingScores(
        hota=100 * float(hota["HOTA"].mean()),
        det_a=100 * float(hota["DetA"].mean()),
        ass_a=100 * float(hota["AssA"].mean()),
        mota=100 * float(clear["MOTA"]),
        idf1=100 * float(identity["IDF1"]),
        id_switches=int(clear["IDSW"]),
    )
