"""`tubelet doctor`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tubelet.cli.detector_options import add_detector_options, detector_options
from tubelet.cli.status import Status
from tubelet.errors import TubeletError

if TYPE_CHECKING:
    from tubelet.engine.diagnosis import Finding

REPORT = Path("tubelet-check.json")


def add_parser(subparsers: Any) -> None:
    summary = "show what is installed, which back ends work, and how to mend the others"
    parser = subparsers.add_parser("doctor", help=summary, description=summary)
    parser.add_argument("--bundle", metavar="DIR", help="the bundle to try (default: the shipped one)")
    parser.add_argument("--device", type=int, default=0, metavar="N", help="the GPU to try (default: 0)")
    parser.add_argument(
        "--check",
        metavar="FILE.json",
        nargs="?",
        type=Path,
        const=REPORT,
        help=f"also track a sample clip on each back end, compare with the CPU, and write {REPORT} or FILE",
    )
    add_detector_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> Status:
    from tubelet.bundles.weights import open_bundle
    from tubelet.engine import diagnosis
    from tubelet.engine.backends.probes import require_onnxruntime

    if args.check and (args.check.suffix != ".json" or args.check.is_dir() or not args.check.parent.is_dir()):
        raise TubeletError(f"{args.check}: the report goes there; name a .json file in a folder that exists")
    if not args.check and any(detector_options(args).values()):
        raise TubeletError("a detector is tried only on the sample clip; add --check")
    print("Installed")
    for name, version in diagnosis.installed().items():
        print(f"  {name:<26} {version}", flush=True)
    require_onnxruntime()
    findings = list(diagnosis.try_backends(open_bundle(args.bundle), args.device))
    print("Back ends")
    for finding in findings:
        print(f"  {finding.backend:<9} {'works' if finding.works else 'no':<6} {finding.detail}")
    print(f"auto chooses {diagnosis.automatic_choice(findings)}")
    passed = _check(args, findings) if args.check else any(finding.works for finding in findings)
    return Status.DONE if passed else Status.FAILED


def _check(args: argparse.Namespace, findings: list["Finding"]) -> bool:
    from tubelet.bench import check
    from tubelet.bench.machine import describe_machine

    report: dict[str, Any] = {"machine": describe_machine(), "back_ends": list(map(asdict, findings))}
    results = report["check"] = {}
    _write(args.check, report)
    print("The sample clip, against the CPU in fp32 (a first TensorRT run takes minutes)", flush=True)
    options = {"bundle": args.bundle, "device": args.device, **detector_options(args)}
    reference = check.run_apart({**options, "backend": "cpu", "precision": "fp32"}, timed=False)
    if reference.error:
        raise TubeletError(f"the CPU cannot track the sample clip: {reference.error}")
    if not any(len(frame) for frames in reference.frames.values() for frame in frames):
        print("  Note: this detector finds nothing in the clip, so only speed and errors are checked")
    for name in (finding.backend for finding in findings if finding.works):
        result = results[name] = check.judge(check.run_apart({**options, "backend": name}), reference)
        _write(args.check, report)
        modes = [
            f"{mode}: {each['agreement']:.0%} of boxes agree, {each['frames_per_second']} frames a second"
            for mode, each in result["modes"].items()
        ]
        lines = [result["error"] or f"{result['precision']}; {'; '.join(modes)}", *result["warnings"]]
        print(
            f"  {name:<9} {'passes' if result['passed'] else 'FAILS':<6}",
            f"\n{'':19}".join(lines),
            flush=True,
        )
    print(f"Wrote {args.check}. Nothing is sent; attach it to a bug report if you wish.")
    return all(result["passed"] for result in results.values())


def _write(path: Path, report: dict[str, Any]) -> None:
    """Messages may hold paths, and the file is for others to read."""
    home = json.dumps(f"{Path.home() / '_'}")[1:-2]
    text = json.dumps(report, indent=1)
    try:
        path.write_text((text.replace(home, "~/") if Path.home().name else text) + "\n", encoding="utf-8")
    except OSError as error:
        raise TubeletError(f"{path}: cannot be written ({error.strerror}); name another file") from None
