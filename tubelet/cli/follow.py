"""tubelet follow"""

import argparse
import functools
from typing import Any

from tubelet.cli.options import add_device_option, add_engine_options, box, engine_options
from tubelet.cli.video_options import add_video_options


def add_parser(subparsers: Any) -> None:
    about = "follow boxes that you give on the first frame, with no detector"
    parser = subparsers.add_parser("follow", help=about, description=f"{about.capitalize()}.")
    add_video_options(parser)
    parser.add_argument(
        "--box",
        dest="boxes",
        metavar="X0,Y0,X1,Y1",
        type=box,
        action="append",
        required=True,
        help="top left and bottom right corners, in pixels; may be repeated",
    )
    add_engine_options(parser)
    add_device_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tubelet.api import follow
    from tubelet.cli.progress import run_to_files

    start = functools.partial(follow, boxes=args.boxes, device=args.device, **engine_options(args))
    return run_to_files(args, start)
