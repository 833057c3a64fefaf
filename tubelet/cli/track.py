"""tubelet track"""

import argparse
import functools
from pathlib import Path
from typing import Any

from tubelet.cli.options import add_engine_options, add_video_options, engine_options, positive_int


def add_parser(subparsers: Any) -> None:
    about = "find the objects in a video and give each a lasting id"
    parser = subparsers.add_parser("track", help=about, description=f"{about.capitalize()}.")
    add_video_options(parser)
    parser.add_argument(
        "--mode", choices=["clip", "live"], help="clip (default) looks ahead; live uses only the past"
    )
    parser.add_argument(
        "--every", metavar="N|auto", type=_every, default="auto", help="detect on frames 0, N, 2N..."
    )
    parser.add_argument(
        "--classes", metavar="A,B", type=_classes, action="extend", help="report only these, e.g. person,car"
    )
    parser.add_argument("--min-score", metavar="S", type=float, help="detector score needed to start a track")
    parser.add_argument(
        "--detections", metavar="FILE", type=Path, help="a MOT .txt or .jsonl file in place of the detector"
    )
    add_engine_options(parser)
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
        **engine_options(args),
    )
    return run_to_files(args.source, start, args.outputs, [args.detections] if args.detections else [])


def _every(text: str) -> int | str:
    return text if text == "auto" else positive_int(text)


def _classes(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("names no class; give names such as person,car")
    return names
