"""tubelet replay"""

import argparse
import functools
from pathlib import Path
from typing import Any

from tubelet.cli.video_options import add_result_options
from tubelet.errors import TubeletError


def add_parser(subparsers: Any) -> None:
    about = "count, draw or convert saved results again, with no model"
    parser = subparsers.add_parser("replay", help=about, description=f"{about.capitalize()}.")
    parser.add_argument(
        "results", metavar="RESULTS", type=Path, help="a .jsonl file from `track` or `follow`"
    )
    parser.add_argument(
        "--source", metavar="VIDEO", help="what was tracked; needed for outputs with pictures"
    )
    add_result_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from tubelet.cli.progress import counter_of, deliver, outputs_of
    from tubelet.media.reader import open_source
    from tubelet.media.replay import Replay, source_of
    from tubelet.media.saved_run import SavedRun

    counter, saved = counter_of(args), SavedRun(args.results)
    source = source_of(saved, None if args.source is None else open_source(args.source, fps=args.fps))
    outputs = outputs_of(args, source, counter, [args.results])
    if args.source is None and (outputs.needs_images or args.show):
        raise TubeletError(f"{args.results}: holds no pictures; give its video with --source")
    if args.source is None and outputs.needs_size and not saved.has_size:
        raise TubeletError(f"{args.results}: does not state the frames' size; give its video with --source")
    return deliver(args, source, counter, outputs, functools.partial(Replay, saved))
