"""tubelet batch"""

import argparse
from typing import Any

from tubelet.analytics.points import POINTS
from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.cli.options import add_engine_options, add_tracking_options, engine_options, tracking_options
from tubelet.cli.status import Status


def add_parser(subparsers: Any) -> None:
    about = "track every video under a folder, here or on a Dask cluster"
    parser = subparsers.add_parser("batch", help=about, description=f"T{about[1:]}.")
    parser.add_argument("folder", metavar="FOLDER", help="a path, or an address such as s3://bucket/videos")
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True, help="a folder for the results; it mirrors FOLDER"
    )
    parser.add_argument(
        "--format",
        dest="formats",
        metavar="NAME",
        action="append",
        help="jsonl (default), or another that `track -o` writes; may be repeated",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://head:8786")
    group = parser.add_argument_group("counting", "Each video gets NAME.events.csv and NAME.counts.csv.")
    for kind, points in (("line", "X0,Y0,X1,Y1"), ("zone", "X0,Y0,X1,Y1,X2,Y2...")):
        group.add_argument(
            f"--{kind}", metavar=f"[NAME=]{points}", action="append", default=[], help="as for `track`"
        )
    group.add_argument("--point", metavar="WHERE", choices=POINTS, default="bottom", help="as for `track`")
    add_tracking_options(parser)
    add_detector_options(parser)
    add_engine_options(parser)
    parser.set_defaults(run=run, mode="clip")


def run(args: argparse.Namespace) -> int:
    from tubelet.serving.batch.run import Batch
    from tubelet.serving.batch.summary import run_and_report

    engine = {**detector_options(args), **engine_options(args)}
    counting = {name: getattr(args, name) for name in ("line", "zone", "point")}
    batch = Batch(
        args.folder, args.output, args.formats or ["jsonl"], tracking_options(args), engine, counting
    )
    outcomes = run_and_report(batch, args.scheduler)
    if any(outcome.failure for outcome in outcomes):
        return Status.FAILED
    return Status.DAMAGED if any(outcome.damage for outcome in outcomes) else Status.DONE
