"""tubelet export"""

import argparse
from pathlib import Path
from typing import Any, get_args

from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.engine.backends.base import Precision


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write a bundle that runs on another machine with no network",
        description="Write a bundle, the detector's weights included. Other commands take it as --bundle.",
    )
    parser.add_argument("out", metavar="OUT", type=Path, help="a new folder, or a bundle to replace")
    parser.add_argument(
        "--weights", type=Path, help="weights.safetensors from `tubelet train` (default: the shipped weights)"
    )
    parser.add_argument(
        "--precision",
        choices=get_args(Precision),
        default="auto",
        help="leave out the graphs of lower precisions, and build plans at this one (default: keep all)",
    )
    parser.add_argument(
        "--calibrate",
        metavar="VIDEO",
        type=Path,
        help="with --detector or the paper preset: footage to make INT8 graphs from",
    )
    parser.add_argument("--tensorrt", action="store_true", help="also write TensorRT plans for this GPU")
    add_detector_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tubelet.export.portable import export_bundle

    bundle = export_bundle(
        args.out,
        weights=args.weights,
        precision=args.precision,
        tensorrt=args.tensorrt,
        calibration=args.calibrate,
        **detector_options(args),
    )
    size = sum(path.stat().st_size for path in bundle.folder.iterdir())
    command = "track VIDEO" if "clip.rgb" in bundle.manifest.programs else "follow VIDEO --box X0,Y0,X1,Y1"
    print(f"Wrote {args.out} ({size / 1e6:.0f} MB). Run it with: tubelet {command} --bundle {args.out}")
