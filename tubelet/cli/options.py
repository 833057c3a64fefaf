"""Options for tracking and for the engine, and the types of options."""

import argparse
from pathlib import Path
from typing import Any


def add_tracking_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tracking")
    group.add_argument(
        "--mode",
        choices=["clip", "live"],
        help="clip (default for files) looks ahead; live (for cameras) uses only the past",
    )
    group.add_argument(
        "--every",
        metavar="N|auto",
        type=keyframe_interval,
        default="auto",
        help="detect on frames 0, N, 2N...",
    )
    group.add_argument(
        "--budget",
        metavar="SHARE",
        type=float,
        help="a cap on the share of frames that auto detects on",
    )
    group.add_argument(
        "--effort", metavar="X", type=float, help="0.25 (faster) to 4 (more accurate); default: 1"
    )
    group.add_argument(
        "--max-age", metavar="S", type=float, help="seconds for which a lost object keeps its id (default: 3)"
    )
    group.add_argument(
        "--min-length", metavar="S", type=float, help="leave out objects detected for fewer seconds than this"
    )
    group.add_argument(
        "--ignore",
        metavar="X0,Y0,X1,Y1,X2,Y2...",
        type=_polygon,
        action="append",
        help="drop detections whose centres lie in this polygon; may be repeated",
    )
    group.add_argument("--roi", metavar="X0,Y0,X1,Y1", type=box, help="look only at this part of the frame")
    group.add_argument(
        "--classes", metavar="A,B", type=_classes, action="extend", help="report only these, e.g. person,car"
    )
    group.add_argument("--min-score", metavar="S", type=float, help="detector score needed to start a track")


def tracking_options(args: argparse.Namespace) -> dict[str, Any]:
    names = "mode every budget effort max_age min_length ignore roi classes min_score"
    return {name: getattr(args, name) for name in names.split()}


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine")
    group.add_argument(
        "--bundle",
        metavar="DIR",
        type=Path,
        help="a bundle from `tubelet export`; `open` has the weights for any use",
    )
    group.add_argument("--backend", default="auto", help="where the models run, such as cpu or torch")
    group.add_argument("--precision", choices=["auto", "fp32", "fp16", "int8"], default="auto")
    group.add_argument("--threads", metavar="N", type=positive_int, help="CPU threads for the models")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="N", type=int, default=0, help="which GPU (default: 0)")


def engine_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("bundle", "backend", "precision", "threads")}


def box(text: str) -> list[float]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not four numbers, such as 40,60,120,200") from None
    return [x0, y0, x1, y1]


def _polygon(text: str) -> list[float]:
    try:
        return [float(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers, such as 0,0,200,0,200,90") from None


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def keyframe_interval(text: str) -> int | str:
    return text if text == "auto" else positive_int(text)


def _classes(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("names no class; give names such as person,car")
    return names
