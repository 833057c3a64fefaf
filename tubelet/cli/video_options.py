"""Options for a source, its outputs and what is counted."""

import argparse
import math
import re
from datetime import datetime
from pathlib import Path

from tubelet.analytics.points import POINTS


def add_video_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a video file, a folder or quoted glob of images, a MOT sequence, "
        "an rtsp:// or http:// address, a webcam's number, - for standard input, "
        "or env:NAME for an address in that environment variable",
    )
    add_result_options(parser)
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


def add_result_options(parser: argparse.ArgumentParser) -> None:
    """Those that `replay` has too."""
    parser.add_argument(
        "-o",
        "--output",
        dest="outputs",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help=".jsonl, .txt (MOTChallenge), .csv, .json (COCO), .xml (CVAT), .mp4 (drawn) "
        "or .html (a report); may be repeated",
    )
    parser.add_argument("--show", action="store_true", help="show the drawn frames in a window; Q stops")
    parser.add_argument("--fps", metavar="N", type=float, help="the frame rate of images (default: 30)")
    group = parser.add_argument_group("a part of a file")
    group.add_argument("--start", metavar="TIME", type=_seconds, default=0.0, help="seconds, or [H:]MM:SS")
    group.add_argument(
        "--end", metavar="TIME", type=_seconds, default=math.inf, help="from the file's start too"
    )
    group.add_argument(
        "--start-time",
        metavar="DATE",
        type=_date,
        help="the clock at the file's first frame, such as 2027-01-04T08:00; gives the results clock times",
    )
    group = parser.add_argument_group("data sets")
    group.add_argument(
        "--yolo", metavar="DIR", type=Path, help="pictures, labels and data.yaml, in a new folder"
    )
    group.add_argument("--pictures", metavar="DIR", type=Path, help="the pictures that the COCO file names")
    group.add_argument(
        "--sample-rate",
        metavar="N",
        type=_rate,
        help="frames a second in these and the COCO file (default: 1 for YOLO, all for COCO)",
    )
    group = parser.add_argument_group("counting")
    for kind, points, about in (
        ("line", "X0,Y0,X1,Y1", "count crossings by direction and class"),
        ("zone", "X0,Y0,X1,Y1,X2,Y2...", "count visits to a polygon, and the time spent in it"),
    ):
        group.add_argument(
            f"--{kind}",
            dest=f"{kind}s",
            metavar=points,
            action="append",
            default=[],
            help=f"{about}; may be repeated, and may start with NAME=",
        )
    group.add_argument(
        "--point",
        metavar="WHERE",
        choices=POINTS,
        default="bottom",
        help="the point of a box that is counted: bottom (default), center, top, left, right, top-left...",
    )
    group.add_argument(
        "--events", metavar="FILE", type=Path, help="each crossing and visit, as .csv or .jsonl"
    )
    group.add_argument("--tracks", metavar="FILE", type=Path, help="one row a track, as .csv or .jsonl")
    group.add_argument(
        "--counts",
        metavar="FILE",
        type=Path,
        help="counts, occupancy and dwell by interval, as .csv or .jsonl",
    )
    group.add_argument(
        "--interval",
        metavar="SECONDS",
        type=_interval,
        help="of the counts and the report's charts (default: a round length that gives up to 24)",
    )


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(:[0-5]?\d){0,2}(\.\d*)?|\.\d+", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time, such as 90, 1:30 or 0:01:30.5")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def _interval(text: str) -> float:
    if (seconds := _seconds(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is under a second; give seconds, such as 900 or 15:00")
    return seconds


def _date(text: str) -> datetime:
    from tubelet.media.saved_run import parse_date

    try:
        return parse_date(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _rate(text: str) -> float:
    if not re.fullmatch(r"\d{0,6}\.?\d{1,9}", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number over 0, such as 2 or 0.1")
    return float(text)
