"""tubelet eval"""

import argparse
import json
from pathlib import Path
from typing import Any

from tubelet.errors import TubeletError


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "eval",
        help="score tracks against ground truth: HOTA, MOTA, IDF1",
        description="Score tracks against ground truth. Several pairs are also scored together.",
        usage="%(prog)s TRUTH TRACKS [TRUTH TRACKS ...] [--json]",
    )
    parser.add_argument(
        "paths",
        metavar="TRUTH TRACKS",
        type=Path,
        nargs="+",
        help="a MOT sequence folder or its gt.txt, then a .txt or .jsonl file of tracks",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tubelet.evaluation.files import score_files

    if len(args.paths) % 2:
        raise TubeletError("eval takes pairs: a sequence folder or gt.txt, then its file of tracks")
    rows = score_files(list(zip(args.paths[::2], args.paths[1::2], strict=True)))
    if args.json:
        print(json.dumps({"sequences": rows[:-1], "combined": rows[-1]}, indent=2))
        return
    width = max(len(row["name"]) for row in rows)
    print(" " * width, *(f"{column:>6}" for column in list(rows[0])[1:]))
    for name, *scores, switches in (row.values() for row in (rows if len(rows) > 2 else rows[:1])):
        print(name.ljust(width), *(f"{score:6.1f}" for score in scores), f"{switches:6d}")
