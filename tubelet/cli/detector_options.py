"""Options that choose and describe the detector."""

import argparse
from pathlib import Path
from typing import Any

from tubelet.cli.options import positive_int
from tubelet.detectors.base import LAYOUTS


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detector")
    group.add_argument("--detector", metavar="MODEL", help="an .onnx file, or a Hugging Face name or folder")
    group.add_argument(
        "--labels", metavar="FILE", type=Path, help="its class names: one a line, .json or data.yaml"
    )
    group.add_argument(
        "--detector-size",
        metavar="N",
        type=positive_int,
        help="the longer side of its input; smaller is faster",
    )
    group.add_argument(
        "--layout", choices=LAYOUTS, help="the family of an .onnx file that cannot tell its own"
    )
    group.add_argument(
        "--group",
        dest="groups",
        metavar="NAME=A,B",
        action=_Groups,
        help="track and report these classes as one, e.g. vehicle=car,truck,bus; may be repeated",
    )


def detector_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("detector", "labels", "detector_size", "layout", "groups")}


class _Groups(argparse.Action):
    def __call__(self, parser: Any, args: argparse.Namespace, text: Any, option: str | None = None) -> None:
        name, _, members = text.partition("=")
        classes = [each.strip() for each in members.split(",") if each.strip()]
        if not (name.strip() and classes):
            raise argparse.ArgumentError(
                self, f"{text!r} is not a name and classes, such as vehicle=car,truck"
            )
        args.groups = args.groups or {}
        args.groups.setdefault(name.strip(), []).extend(classes)
