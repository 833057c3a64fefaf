"""What the benchmarks on labelled footage share."""

import argparse
from pathlib import Path

from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import read_sequence

PEDESTRIANS = {
    "val": ("TUD-Campus", "KITTI-17", "ETH-Sunnyday"),
    "train": ("TUD-Stadtmitte", "PETS09-S2L1", "MOT17-09"),
}


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("footage", type=Path, help="the folder that holds train/ and val/")
    parser.add_argument("--bundle", type=Path, help="default: the shipped one")
    return parser


def detection_files(footage, split, name):
    """The split's pedestrian sequences that have det/NAME.txt, each with that file."""
    paths = (footage / split / sequence / "det" / f"{name}.txt" for sequence in PEDESTRIANS[split])
    return [(read_sequence(path.parents[1]), path) for path in paths if path.exists()]


def describe_scores(pairs):
    scores = score_tracks(pairs).combined
    return (
        f"HOTA {scores.hota:.1f}  DetA {scores.det_a:.1f}  AssA {scores.ass_a:.1f}  "
        f"MOTA {scores.mota:.1f}  IDF1 {scores.idf1:.1f}"
    )
