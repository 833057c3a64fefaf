"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any


def add_video_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a video file, a folder or quoted glob of images, or a MOT sequence"
    )
    parser.add_argument(
        "-o",
        "--output",
        dest="outputs",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help=".jsonl, .txt (MOTChallenge), .csv, .json (COCO) or .mp4 (drawn); may be repeated",
    )


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine")
    group.add_argument("--bundle", metavar="DIR", type=Path, help="a bundle from `tubelet export`")
    group.add_argument("--backend", default="auto", help="where the models run, such as cpu or torch")
    group.add_argument("--precision", choices=["auto", "fp32", "fp16", "int8"], default="auto")
    group.add_argument("--threads", metavar="N", type=positive_int, help="CPU threads for the models")


def engine_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("bundle", "backend", "precision", "threads")}


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
