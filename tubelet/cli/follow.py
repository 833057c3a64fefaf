"""tubelet follow"""

import argparse
import functools
from typing import Any

from tubelet.cli.options import add_engine_options, add_video_options, engine_options


def add_parser(subparsers: Any) -> None:
    about = "follow boxes that you give on the first frame, with no detector"
    parser = subparsers.add_parser("follow", help=about, description=f"{about.capitalize()}.")
    add_video_options(parser)
    parser.add_argument(
        "--box",
        dest="boxes",
        metavar="X0,Y0,X1,Y1",
        type=_box,
        action="append",
        required=True,
        help="top left and bottom right corners, in pixels; may be repeated",
    )
    add_engine_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tubelet.cli.progress import run_to_files
    from tubelet.video import follow

    start = functools.partial(follow, boxes=args.boxes, **engine_options(args))
    return run_to_files(args.source, start, args.outputs)


def _box(text: str) -> list[float]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not four numbers, such as 40,60,120,200") from None
    return [x0, y0, x1, y1]
