"""What the benchmarks on labelled footage share."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import tubelet
from tubelet.boxes import iou
from tubelet.detectors.policies import POLICIES
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import read_sequence

MOT15 = {"val": ("TUD-Campus", "KITTI-17", "ETH-Sunnyday"), "train": ("TUD-Stadtmitte", "PETS09-S2L1")}
PEDESTRIANS = {
    "val": (*MOT15["val"], "MOT16-11", "MOT16-13-5fps"),
    "train": (*MOT15["train"], "MOT17-09", "MOT16-04-6fps"),
}
# By the name of their cached detections: the model's file among those that the user gives, and its family.
DETECTORS = {
    "yolo11n": ("yolo11n.onnx", "yolo"),
    "yolox-nano": ("yolox_nano.onnx", "yolox"),
    "detr-r50": (None, "detr"),
}


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("footage", type=Path, help="the folder that holds train/ and val/")
    parser.add_argument("--models", type=Path, help="the folder that holds yolo11n.onnx and yolox_nano.onnx")
    parser.add_argument("--bundle", type=Path, help="default: the shipped one")
    return parser


def open_engine(args, detector, **options):
    file, _ = DETECTORS[detector]
    if file and not args.models:
        raise SystemExit(f"{detector}: give the folder that holds {file} with --models")
    return tubelet.Engine(args.bundle, detector=file and args.models / file, **{"backend": "cpu", **options})


def cached_engine(args, detector, **options):
    """An engine that takes a file of this detector's boxes exactly as it would take the detector's own."""
    engine = tubelet.Engine(args.bundle, **{"backend": "cpu", **options})
    manifest = replace(engine.bundle.manifest, given_policy=POLICIES[DETECTORS[detector][1]])
    engine.bundle = replace(engine.bundle, manifest=manifest)
    return engine


def pedestrians(footage, split):
    """Each sequence's folder, and the sequence."""
    return [
        (folder, read_sequence(folder)) for folder in (footage / split / name for name in PEDESTRIANS[split])
    ]


def hota(folder, sequence, tracks):
    """MOT15 leaves far people unlabelled, so there a small box counts only if it is on a labelled one."""
    if any(folder.name in names for names in MOT15.values()):
        truth = sequence.truth
        least = np.quantile(truth.boxes[:, 3] - truth.boxes[:, 1], 0.02)
        judged = tracks.boxes[:, 3] - tracks.boxes[:, 1] >= least
        for row in np.flatnonzero(~judged):
            judged[row] = (
                iou(tracks.boxes[row, None], truth.on_frame(tracks.frames[row]).boxes) >= 0.5
            ).any()
        tracks = tracks[judged]
    return score_tracks([(sequence, tracks)]).combined.hota


def with_mean(scores):
    """Each sequence counts alike, so that one crowd does not decide."""
    return {"HOTA": float(np.mean(list(scores.values()))), **scores}


def describe_scores(pairs):
    scores = score_tracks(pairs).combined
    return (
        f"HOTA {scores.hota:.1f}  DetA {scores.det_a:.1f}  AssA {scores.ass_a:.1f}  "
        f"MOTA {scores.mota:.1f}  IDF1 {scores.idf1:.1f}"
    )
