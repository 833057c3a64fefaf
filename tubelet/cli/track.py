"""tubelet track"""

import argparse
import functools
from pathlib import Path
from typing import Any

from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.cli.options import (
    add_device_option,
    add_engine_options,
    add_tracking_options,
    engine_options,
    tracking_options,
)
from tubelet.cli.video_options import add_video_options


def add_parser(subparsers: Any) -> None:
    about = "find the objects in a video and give each a lasting id"
    parser = subparsers.add_parser("track", help=about, description=f"{about.capitalize()}.")
    add_video_options(parser)
    add_tracking_options(parser)
    parser.add_argument(
        "--detections", metavar="FILE", type=Path, help="a MOT .txt or .jsonl file in place of the detector"
    )
    add_detector_options(parser)
    add_engine_options(parser)
    add_device_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tubelet.api import track
    from tubelet.cli.progress import run_to_files

    start = functools.partial(
        track,
        detections=args.detections,
        device=args.device,
        **tracking_options(args),
        **detector_options(args),
        **engine_options(args),
    )
    return run_to_files(args, start, [path for path in (args.detections, args.labels) if path])
