"""tubelet train"""

import argparse
from pathlib import Path
from typing import Any

from tubelet.cli import train_paper
from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.cli.options import positive_int
from tubelet.errors import TubeletError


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
    parser.add_argument("--weights", metavar="FILE", type=Path, help="start from weights or a checkpoint")
    parser.add_argument("--steps", metavar="N", type=positive_int, help="default: the recipe's")
    parser.add_argument(
        "--batch", metavar="N", type=positive_int, help="frames a step; default: the recipe's"
    )
    parser.add_argument("--seed", metavar="N", type=int, default=0)
    group = parser.add_argument_group("adapting to your own cameras, with no labels")
    group.add_argument("--from-video", metavar="FOLDER", type=Path, help="short clips with objects in them")
    group.add_argument(
        "--frames", metavar="N", type=positive_int, help="from the start of each (default: 300)"
    )
    add_detector_options(parser)
    train_paper.add_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    paper, detector = train_paper.chosen(args), detector_options(args)
    if args.from_video and (paper or args.data):
        raise TubeletError("--from-video: adapts the fast preset to that folder alone; give no other data")
    if not args.from_video and (args.frames or any(detector.values())):
        raise TubeletError("--frames and the detector's options belong to --from-video; add it or drop them")
    if not 0 <= args.seed < 2**32:
        raise TubeletError(f"--seed {args.seed}: give a number from 0 to {2**32 - 1}")
    if paper:
        return train_paper.run(args)
    recipe = {"start": args.weights, "steps": args.steps, "batch": args.batch, "seed": args.seed}
    if args.from_video:
        from tubelet.engine.engine import Engine
        from tubelet.training.adaptation import adapt

        engine = Engine(**detector)
        done = adapt(args.from_video, args.out, engine, detector=repr(detector), frames=args.frames, **recipe)
        weights, verdict = (
            done.weights,
            "a gain" if done.after > done.before else "no gain, so keep the old weights",
        )
        print(
            f"On {done.unseen}, which it did not see, the mean IoU with model-labelled tubelets went from "
            f"{done.before:.3f} to {done.after:.3f}: {verdict}."
        )
    else:
        from tubelet.training.run import train

        weights = train(args.data, args.out, **recipe)
    print(f"Wrote {weights}; `tubelet export BUNDLE --weights {weights}` makes a bundle of it")
