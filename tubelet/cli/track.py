"""tubelet track"""

import argparse
import functools
from pathlib import Path
from typing import Any

from tubelet.cli.options import (
    add_detector_options,
    add_device_option,
    add_engine_options,
    add_video_options,
    box,
    detector_options,
    engine_options,
    positive_int,
)


def add_parser(subparsers: Any) -> None:
    about = "find the objects in a video and give each a lasting id"
    parser = subparsers.add_parser("track", help=about, description=f"{about.capitalize()}.")
    add_video_options(parser)
    parser.add_argument(
        "--mode",
        choices=["clip", "live"],
        help="clip (default for files) looks ahead; live (for cameras) uses only the past",
    )
    parser.add_argument(
        "--every", metavar="N|auto", type=_every, default="auto", help="detect on frames 0, N, 2N..."
    )
    parser.add_argument(
        "--budget",
        metavar="SHARE",
        type=float,
        default=1 / 8,
        help="of the frames, for auto to detect on (default: 0.125)",
    )
    parser.add_argument("--roi", metavar="X0,Y0,X1,Y1", type=box, help="look only at this part of the frame")
    parser.add_argument(
        "--classes", metavar="A,B", type=_classes, action="extend", help="report only these, e.g. person,car"
    )
    parser.add_argument("--min-score", metavar="S", type=float, help="detector score needed to start a track")
    parser.add_argument(
        "--detections", metavar="FILE", type=Path, help="a MOT .txt or .jsonl file in place of the detector"
    )
    add_detector_options(parser)
    add_engine_options(parser)
    add_device_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tubelet.cli.progress import run_to_files
    from tubelet.video import track

    start = functools.partial(
        track,
        mode=args.mode,
        every=args.every,
        classes=args.classes,
        min_score=args.min_score,
        detections=args.detections,
        budget=args.budget,
        roi=args.roi,
        device=args.device,
        **detector_options(args),
        **engine_options(args),
    )
    return run_to_files(args, start, [path for path in (args.detections, args.labels) if path])


def _every(text: str) -> int | str:
    return text if text == "auto" else positive_int(text)


def _classes(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("names no class; give names such as person,car")
    return names
