"""Options that choose and describe the detector."""

import argparse
from pathlib import Path
from typing import Any

from tubelet.cli.options import positive_int


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detector")
    group.add_argument("--detector", metavar="MODEL", help="an .onnx file, or a Hugging Face name or folder")
    group.add_argument("--labels", metavar="FILE", type=Path, help="its class names, one a line")
    group.add_argument(
        "--detector-size",
        metavar="N",
        type=positive_int,
        help="the longer side of its input; smaller is faster",
    )


def detector_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("detector", "labels", "detector_size")}
