"""tubelet train"""

import argparse
from pathlib import Path
from typing import Any

from tubelet.cli import train_paper
from tubelet.cli.options import positive_int


def add_parser(subparsers: Any) -> None:
    about = "train the networks that carry boxes between keyframes"
    parser = subparsers.add_parser("train", help=about, description=f"{about.capitalize()}.")
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="*",
        help="folders of MOTChallenge sequences, images or videos",
    )
    parser.add_argument("--out", metavar="RUN", type=Path, required=True, help="a run found there is resumed")
    parser.add_argument("--weights", metavar="FILE", type=Path, help="start from these, not from random ones")
    parser.add_argument("--steps", metavar="N", type=positive_int, help="default: the recipe's")
    parser.add_argument(
        "--batch", metavar="N", type=positive_int, help="frames a step; default: the recipe's"
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0)
    train_paper.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if train_paper.chosen(args):
        return train_paper.run(args)
    from tubelet.training.run import train

    weights = train(
        args.data, args.out, start=args.weights, steps=args.steps, batch=args.batch, seed=args.seed
    )
    print(f"Wrote {weights}; `tubelet export BUNDLE --weights {weights}` makes a bundle of it")
