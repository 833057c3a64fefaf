"""`tubelet doctor`."""

import argparse
from typing import Any

from tubelet.cli.status import Status


def add_parser(subparsers: Any) -> None:
    summary = "show what is installed, which back ends work, and how to mend the others"
    parser = subparsers.add_parser("doctor", help=summary, description=summary)
    parser.add_argument("--bundle", metavar="DIR", help="the bundle to try (default: the shipped one)")
    parser.add_argument("--device", type=int, default=0, metavar="N", help="the GPU to try (default: 0)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> Status:
    from tubelet.bundles.bundle import Bundle
    from tubelet.engine import diagnosis

    print("Installed")
    for name, version in diagnosis.installed().items():
        print(f"  {name:<26} {version}")
    findings = list(diagnosis.try_backends(Bundle.open(args.bundle), args.device))
    print("Back ends")
    for finding in findings:
        print(f"  {finding.backend:<9} {'works' if finding.works else 'no':<6} {finding.detail}")
    print(f"auto chooses {diagnosis.automatic_choice(findings)}")
    return Status.DONE if any(finding.works for finding in findings) else Status.FAILED
