"""tubelet train --preset paper"""

import argparse
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from tubelet.cli.options import positive_int
from tubelet.errors import TubeletError

RECIPE = ("stage", "imagenet", "proposals", "clips", "cache", "precision", "optimiser", "rate", "examples")
SIZES = {
    "grid": "bins along each side of a pooled box (14)",
    "tail": "features of a small new tail, in place of the backbone's own",
    "short_side": "of a scaled frame (600)",
    "long_side": "of a scaled frame, at most (900)",
    "anchors": "proposals a keyframe (300)",
    "length": "frames of a tubelet (20)",
    "window": "frames that the TPN sees at once (2 from a detector, 5 from a 2-frame TPN)",
    "units": "of the LSTM or the RNN regressor (1024)",
}
SETTINGS = ("backbone", "stride", "regressor", "targets", "temporal", *SIZES)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=["fast", "paper"], default="fast")
    group = parser.add_argument_group("the paper preset (the defaults are the papers')")
    group.add_argument("--stage", choices=["detector", "tpn", "lstm", "fast-rcnn", "track-rnn"])
    group.add_argument("--backbone", metavar="NAME", help="bn_inception, alexnet or a timm ResNet")
    group.add_argument("--imagenet", metavar="FILE", type=Path, help="the backbone's ImageNet weights")
    group.add_argument(
        "--proposals", metavar="DIR", type=Path, help="NAME.txt or NAME.jsonl for each sequence"
    )
    group.add_argument("--clips", metavar="DIR", type=Path, help="generated clips, to train on as well")
    group.add_argument(
        "--cache", metavar="DIR", type=Path, help="freeze the trunk, and keep its features here"
    )
    group.add_argument(
        "--precision", choices=["auto", "fp32", "bf16"], help="auto is bf16 on a GPU that has it"
    )
    group.add_argument("--optimiser", choices=["sgd", "adam", "muon"])
    group.add_argument("--examples", metavar="N", type=positive_int, help="videos that share a batch")
    group.add_argument("--rate", type=_rate, help="the first learning rate")
    group.add_argument("--stride", type=int, choices=[8, 16], help="of a ResNet's feature map")
    group.add_argument("--regressor", choices=["linear", "rnn"])
    group.add_argument("--targets", choices=["movement", "location"])
    group.add_argument("--temporal", choices=["ed-lstm", "lstm"])
    for name, about in SIZES.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar="N", type=positive_int, help=about)


def chosen(args: argparse.Namespace) -> bool:
    if args.preset != "paper" and (given := _given(args, RECIPE + SETTINGS)):
        raise TubeletError(
            f"--{min(given).replace('_', '-')}: belongs to the paper preset; add --preset paper"
        )
    return bool(args.preset == "paper")


def run(args: argparse.Namespace) -> None:
    if args.stage is None:
        raise TubeletError("--preset paper trains one stage at a time; begin with --stage detector")
    from tubelet.training.paper.run import train_paper
    from tubelet.training.paper.stages import Plan

    recipe = _given(args, (*RECIPE, "steps", "batch", "seed"))
    plan = Plan(start=args.weights, settings=_given(args, SETTINGS), **recipe)
    print(f"Wrote {train_paper(args.data, args.out, plan)}")


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number over 0")
