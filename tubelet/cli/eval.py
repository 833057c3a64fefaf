"""tubelet eval"""

import argparse
import json
from pathlib import Path
from typing import Any

from tubelet.errors import TubeletError

FORMATS = {"IDSW": "6d", "MAD": "6.2f", "MRD": "6.4f", "IoU": "6.4f"}  # the rest are percentages


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "eval",
        help="score tracks, boxes or a checkpoint against ground truth: HOTA, MOTA, IDF1, mAP",
        description="Score tracks against ground truth. Several pairs are also scored together.",
        usage="%(prog)s TRUTH TRACKS [TRUTH TRACKS ...] [--boxes] [--json]\n"
        "       %(prog)s DATA... --weights FILE [--proposals DIR] [--json]",
    )
    parser.add_argument(
        "paths",
        metavar="TRUTH TRACKS",
        type=Path,
        nargs="+",
        help="a MOT sequence folder, its gt.txt or a VID snippet, then a .txt or .jsonl file of tracks",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--boxes", action="store_true", help="ignore ids: VID mAP, AP, CorLoc and recall")
    what.add_argument(
        "--weights", metavar="FILE", type=Path, help="run a checkpoint of the paper preset on the splits DATA"
    )
    parser.add_argument(
        "--proposals", metavar="DIR", type=Path, help="with --weights: files in the RPN's place"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.weights:
        from tubelet.training.paper.evaluation import score_weights

        rows = score_weights(args.weights, args.paths, args.proposals)
        print(json.dumps({"methods": rows}, indent=2) if args.json else table(rows))
        return
    from tubelet.evaluation.files import score_box_files, score_files

    if args.proposals:
        raise TubeletError("--proposals goes with --weights; score a file of proposals with --boxes")
    if len(args.paths) % 2:
        raise TubeletError("eval takes pairs: a sequence folder or gt.txt, then its file of tracks")
    score = score_box_files if args.boxes else score_files
    rows = score(list(zip(args.paths[::2], args.paths[1::2], strict=True)))
    if args.json:
        print(json.dumps({"sequences": rows[:-1], "combined": rows[-1]}, indent=2))
    else:
        print(table(rows if len(rows) > 2 else rows[:1]))


def table(rows: list[dict[str, Any]]) -> str:
    """Each row's name and numbers, with a blank where it lacks a column."""
    columns = dict.fromkeys(
        key for row in rows for key, value in row.items() if isinstance(value, int | float)
    )
    width = max(len(row["name"]) for row in rows)
    lines = [[" " * width, *(f"{column:>6}" for column in columns)]]
    for row in rows:
        cells = (format(row[key], FORMATS.get(key, "6.1f")) if key in row else " " * 6 for key in columns)
        lines.append([row["name"].ljust(width), *cells])
    return "\n".join(" ".join(line).rstrip() for line in lines)
