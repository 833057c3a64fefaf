"""Options for a source, its outputs and what is counted."""

import argparse
from pathlib import Path


def add_video_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a video file, a folder or quoted glob of images, a MOT sequence, "
        "an rtsp:// or http:// address, a webcam's number, or - for standard input",
    )
    parser.add_argument(
        "-o",
        "--output",
        dest="outputs",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help=".jsonl, .txt (MOTChallenge), .csv, .json (COCO), .xml (CVAT) or .mp4 (drawn); may be repeated",
    )
    parser.add_argument("--show", action="store_true", help="show the drawn frames in a window; Q stops")
    parser.add_argument("--fps", metavar="N", type=float, help="the frame rate of images (default: 30)")
    group = parser.add_argument_group("counting")
    for kind, points, about in (
        ("line", "X0,Y0,X1,Y1", "count crossings by direction and class"),
        ("zone", "X0,Y0,X1,Y1,X2,Y2...", "count visits to a polygon, and the time spent in it"),
    ):
        group.add_argument(
            f"--{kind}",
            dest=f"{kind}s",
            metavar=points,
            type=_shape,
            action="append",
            default=[],
            help=f"{about}; may be repeated, and may start with NAME=",
        )
    group.add_argument(
        "--events", metavar="FILE", type=Path, help="each crossing and visit, as .csv or .jsonl"
    )
    group.add_argument("--tracks", metavar="FILE", type=Path, help="one row a track, as .csv or .jsonl")
    group = parser.add_argument_group("cameras")
    group.add_argument(
        "--timeout",
        metavar="S",
        type=float,
        default=10,
        help="reconnect after this much silence (default: 10)",
    )
    group.add_argument(
        "--camera", action="store_true", help="the pipe carries live video: drop frames to keep up"
    )


def _shape(text: str) -> tuple[str, list[float]]:
    name, _, points = text.rpartition("=")
    try:
        return name.strip(), [float(number) for number in points.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers, such as door=40,60,120,200") from None
