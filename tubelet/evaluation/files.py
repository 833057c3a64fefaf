"""Scores files of tracks against files of ground truth."""

from pathlib import Path
from statistics import fmean
from typing import Any

from tubelet.errors import TubeletError
from tubelet.evaluation.detection import (
    average_precision,
    class_precisions,
    corloc,
    each_and_combined_precision,
    recall,
)
from tubelet.evaluation.tracking import TrackingScores, score_tracks
from tubelet.media.datasets import find_sequences
from tubelet.media.imagenet import annotations_of
from tubelet.media.mot import GroundTruth, Rows, Sequence, check_tracks, read_sequence, read_truth
from tubelet.media.results import read_results


def score_files(pairs: list[tuple[Path, Path]]) -> list[dict[str, Any]]:
    """One row of named scores for each pair of truth and tracks, then one for all of them combined."""
    sequences = [_read(truth, tracks) for truth, tracks in pairs]
    report = score_tracks(sequences)
    precisions = each_and_combined_precision([(labelled.truth, tracks) for labelled, tracks in sequences])
    names = [_name(labelled, path) for (path, _), (labelled, _) in zip(pairs, sequences, strict=True)]
    return list(map(_row, [*names, "combined"], [*report.each, report.combined], precisions))


def score_box_files(pairs: list[tuple[Path, Path]]) -> list[dict[str, Any]]:
    """As `score_files`, by the measures that need no ids."""
    sequences = [_read_boxes(truth, found) for truth, found in pairs]
    boxes = [(labelled.truth, found) for labelled, found in sequences]
    names = [_name(labelled, path) for (path, _), (labelled, _) in zip(pairs, sequences, strict=True)]
    rows = [{"name": name, **score_boxes([pair])} for name, pair in zip(names, boxes, strict=True)]
    return [*rows, {"name": "combined", **score_boxes(boxes)}]


def score_boxes(pairs: list[tuple[Rows, Rows]]) -> dict[str, float]:
    """Percentages, for pairs of true and found boxes."""
    return {
        "mAP": 100 * fmean(class_precisions(pairs).values()),
        "AP50": 100 * average_precision(pairs),
        "CorLoc": 100 * corloc(pairs),
        "Recall": 100 * recall(pairs),
    }


def _name(labelled: GroundTruth, path: Path) -> str:
    return labelled.name if isinstance(labelled, Sequence) else str(path)


def _read_labelled(path: Path) -> GroundTruth:
    if not annotations_of(path):
        return read_sequence(path) if path.is_dir() else read_truth(path)
    snippet, *others = find_sequences([path])
    if others:
        raise TubeletError(f"{path}: holds {len(others) + 1} snippets; pair each one's folder with its file")
    return snippet


def _read_boxes(truth_path: Path, tracks_path: Path) -> tuple[GroundTruth, Rows]:
    labelled = _read_labelled(truth_path)
    if not len(labelled.truth):
        raise TubeletError(f"{truth_path}: has no object to find (rows with 0 in column 7 are ignored)")
    if tracks_path.is_dir():
        raise TubeletError(f"{tracks_path}: is a folder; give the ground truth first, then a file of tracks")
    return labelled, read_results(tracks_path)


def _read(truth_path: Path, tracks_path: Path) -> tuple[GroundTruth, Rows]:
    labelled, tracks = _read_boxes(truth_path, tracks_path)
    if (tracks.ids < 0).any():
        raise TubeletError(
            f"{tracks_path}: holds detections without ids; give the output of `tubelet track`, or add --boxes"
        )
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
