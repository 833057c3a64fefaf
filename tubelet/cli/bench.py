"""tubelet bench"""

import argparse
import json
from pathlib import Path
from typing import Any

from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.cli.options import (
    add_device_option,
    add_engine_options,
    engine_options,
    keyframe_interval,
    positive_int,
)
from tubelet.errors import TubeletError

GENERATED = ("size", "objects", "no_detector")
DETECTOR = ("detector", "labels", "detector_size", "layout", "groups")
FAST = ("source", "frames", "streams", "mode", "every", "bundle", "device", *GENERATED, *DETECTOR)
PAPER = ("anchors", "baseline")
SMALLEST_SHARE = 0.01  # of the stages' time; lesser ones share a line of the table


def add_parser(subparsers: Any) -> None:
    about = "measure speed, delay and memory on this machine"
    parser = subparsers.add_parser("bench", help=about, description=f"{about.capitalize()}.")
    parser.add_argument(
        "source", metavar="VIDEO", nargs="?", type=Path, help="a file or folder; default: a generated video"
    )
    parser.add_argument("--frames", metavar="N", type=positive_int, help="at most so many (default: 160)")
    parser.add_argument("--streams", metavar="N", type=positive_int, help="copies to track at once")
    parser.add_argument("--mode", choices=["clip", "live", "follow"], help="default: clip")
    parser.add_argument("--every", metavar="N|auto", type=keyframe_interval, help="default: auto")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the figures here")
    group = parser.add_argument_group("generated video")
    group.add_argument("--size", metavar="WxH", type=_size, help="default: 1280x720")
    group.add_argument("--objects", metavar="N", type=positive_int, help="default: 20")
    group.add_argument("--no-detector", action="store_true", help="leave out the detector's cost")
    add_detector_options(parser)
    add_engine_options(parser)
    add_device_option(parser)
    group = parser.add_argument_group(
        "paper preset",
        "Tubelet generation as published (20 frames of 600x900), on random weights and the CPU.",
    )
    group.add_argument("--preset", choices=["fast", "paper"], default="fast")
    group.add_argument("--anchors", metavar="N", type=positive_int, help="default: the paper's 300")
    group.add_argument("--baseline", action="store_true", help="also time eager PyTorch with torchvision")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        raise TubeletError(f"{args.json}: cannot be written; name a file in a folder that exists")
    if args.json and args.source and args.json.resolve() == args.source.resolve():
        raise TubeletError(f"{args.json}: is the video; give the figures another name")
    results = _paper(args) if args.preset == "paper" else _fast(args)
    if args.json:
        try:
            args.json.write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            raise TubeletError(
                f"{args.json}: cannot be written ({error.strerror}); name another file"
            ) from None


def _refuse(args: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(args, name):
            shown = args.source if name == "source" else f"--{name.replace('_', '-')}"
            raise TubeletError(f"{shown}: {reason}")


def _fast(args: argparse.Namespace) -> dict[str, Any]:
    _refuse(args, PAPER, "only for the paper preset; add --preset paper")
    if args.source:
        _refuse(args, GENERATED, "only for a generated video; leave out either it or your video")
    else:
        _refuse(args, DETECTOR, "only for a video of your own; name one")

    from tubelet.bench.machine import describe_machine
    from tubelet.bench.tracking import Workload, measure

    names = "source", "size", "objects", "frames", "streams", "mode", "every"
    chosen = {name: getattr(args, name) for name in names if getattr(args, name)}
    workload = Workload(**chosen, detector=not args.no_detector)
    results = measure(workload, device=args.device, **detector_options(args), **engine_options(args))
    results |= {"threads": args.threads, "machine": describe_machine()}
    print(table(results))
    return results


def table(results: dict[str, Any]) -> str:
    machine, stages = results["machine"], results["stage_ms_per_frame"]
    shown = {name: ms for name, ms in stages.items() if ms >= SMALLEST_SHARE * sum(stages.values())}
    if len(shown) < len(stages):
        shown[f"{len(stages) - len(shown)} others"] = sum(stages.values()) - sum(shown.values())
    figures = {
        "frames a second, in all": results["frames_per_second"],
        "delay, median (ms)": results["delay_ms"]["p50"],
        "delay, 99th percentile (ms)": results["delay_ms"]["p99"],
        "objects a frame": results["objects"],
        "peak memory (MB)": results["peak_megabytes"],
        "processor time (ms a frame)": results["cpu_ms_per_frame"],
    }
    hardware = [f"{machine['processor']}, {machine['cores']} core(s)", *machine["gpus"]]
    return "\n".join(
        [
            f"{results['source'] or 'A generated video'}, {'x'.join(map(str, results['size']))}: "
            f"{results['streams']} stream(s) of {results['frames']} frames in {results['mode']} mode, "
            f"{results['keyframes']} keyframes{'' if results['detector'] else ', no detector'}",
            f"{results['backend']}, {results['precision']} on {'; '.join(hardware)}\n",
            *(f"{name:28}{value:9.1f}" for name, value in figures.items() if value is not None),
            "\nms a frame by stage (some run side by side)",
            *(f"{name:28}{ms:9.2f}" for name, ms in shown.items()),
        ]
    )


def _size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a width and a height, such as 1920x1080")
    return int(width), int(height)


def _paper(args: argparse.Namespace) -> dict[str, Any]:
    _refuse(args, FAST, "not for the paper preset, whose workload is fixed; leave it out")
    if args.backend not in ("auto", "cpu") or args.precision == "fp16":
        raise TubeletError("the paper preset is timed on the cpu back end, in fp32 or int8; choose those")

    from tubelet.bench.paper import measure

    print(
        "The weights are random: this measures speed, not accuracy. Exporting them comes first.", flush=True
    )
    results = measure(args.precision, args.threads, args.baseline, args.anchors or 300)
    print(report(results))
    print(f"Published, for 300 anchors on a Titan X: {results['published_ms_per_frame']} ms a frame")
    return results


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
