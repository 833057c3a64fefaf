"""tubelet bench"""

import argparse
import json
from pathlib import Path
from typing import Any

from tubelet.cli.options import positive_int
from tubelet.errors import TubeletError


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "bench",
        help="time the published workload on this machine's processor",
        description="Time tubelet generation as published (20 frames of 600x900), on random weights.",
    )
    parser.add_argument("--preset", choices=["paper"], required=True)
    parser.add_argument("--precision", choices=["auto", "fp32", "int8"], default="auto")
    parser.add_argument("--threads", metavar="N", type=positive_int, help="default: every core")
    parser.add_argument(
        "--anchors", metavar="N", type=positive_int, default=300, help="default: the paper's 300"
    )
    parser.add_argument("--baseline", action="store_true", help="also time eager PyTorch with torchvision")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the figures here")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tubelet.speed.paper import measure

    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        raise TubeletError(f"{args.json}: cannot be written; name a file in a folder that exists")
    print(
        "The weights are random: this measures speed, not accuracy. Exporting them comes first.", flush=True
    )
    results = measure(args.precision, args.threads, args.baseline, args.anchors)
    print(report(results))
    print(f"Published, for 300 anchors on a Titan X: {results['published_ms_per_frame']} ms a frame")
    if args.json:
        try:
            args.json.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            raise TubeletError(
                f"{args.json}: cannot be written ({error.strerror}); name another file"
            ) from None


def report(results: dict[str, Any]) -> str:
    columns = {results["precision"]: results["stages"] | {"total": results["ms_per_frame"]}}
    if "speedup" in results:
        columns["eager"] = results["baseline_stages"] | {"total": results["baseline_ms_per_frame"]}
    lines = [f"{'ms a frame':10}" + "".join(f"{name:>9}" for name in columns)]
    for part in ("trunk", "pool", "tail", "tpn", "decode", "other", "total"):
        lines.append(f"{part:10}" + "".join(f"{column.get(part, 0):9.1f}" for column in columns.values()))
    if "speedup" in results:
        lines.append(f"{results['speedup']:.1f} times as fast as eager PyTorch")
    errors = results["error_against_fp32"]
    return "\n".join(
        [
            *lines,
            f"{results['anchors']} anchors, {results['threads']} thread(s)",
            f"The ED-LSTM takes {results['ed_lstm_ms_per_frame']:.1f} ms a frame more",
            f"Against FP32 PyTorch, features differ by {errors['features_relative']:.2%} "
            f"and boxes by at most {errors['most_pixels']:.2f} pixels",
        ]
    )
