"""Scores files of tracks against files of ground truth."""

from pathlib import Path
from typing import Any

from tubelet.errors import TubeletError
from tubelet.evaluation.detection import average_precision
from tubelet.evaluation.tracking import TrackingScores, score_tracks
from tubelet.media.mot import GroundTruth, Rows, Sequence, check_tracks, read_sequence, read_truth
from tubelet.media.results import read_results


def score_files(pairs: list[tuple[Path, Path]]) -> list[dict[str, Any]]:
    """One row of named scores for each pair of truth and tracks, then one for all of them combined."""
    sequences = [_read(truth, tracks) for truth, tracks in pairs]
    report = score_tracks(sequences)
    boxes = [(labelled.truth, tracks) for labelled, tracks in sequences]
    rows = [
        _row(
            labelled.name if isinstance(labelled, Sequence) else str(path), scores, average_precision([pair])
        )
        for (path, _), (labelled, _), scores, pair in zip(pairs, sequences, report.each, boxes, strict=True)
    ]
    return [*rows, _row("combined", report.combined, average_precision(boxes))]


def _read(truth_path: Path, tracks_path: Path) -> tuple[GroundTruth, Rows]:
    labelled = read_sequence(truth_path) if truth_path.is_dir() else read_truth(truth_path)
    if not len(labelled.truth):
        raise TubeletError(f"{truth_path}: has no object to find (rows with 0 in column 7 are ignored)")
    if tracks_path.is_dir():
        raise TubeletError(f"{tracks_path}: is a folder; give the ground truth first, then a file of tracks")
    tracks = read_results(tracks_path)
    if (tracks.ids < 0).any():
        raise TubeletError(f"{tracks_path}: holds detections without ids; give the output of `tubelet track`")
    check_tracks(tracks, str(tracks_path), labelled.length if isinstance(labelled, Sequence) else None)
    return labelled, tracks


def _row(name: str, scores: TrackingScores, precision: float) -> dict[str, Any]:
    return {
        "name": name,
        "HOTA": scores.hota,
        "DetA": scores.det_a,
        "AssA": scores.ass_a,
        "MOTA": scores.mota,
        "IDF1": scores.idf1,
        "AP50": 100 * precision,
        "IDSW": scores.id_switches,
    }
