"""Exports the `fast` preset. `python -m tubelet.export.fast` rebuilds the shipped bundle."""

import argparse
import dataclasses
import tempfile
from pathlib import Path

from tubelet.bundles.bundle import SHIPPED, Bundle
from tubelet.bundles.cache import fetch
from tubelet.bundles.manifest import WEIGHTS
from tubelet.detectors.detr import DETR_R50
from tubelet.detectors.groups import default_groups
from tubelet.detectors.policies import DETR_POLICY, GIVEN_POLICY
from tubelet.errors import TubeletError
from tubelet.export.output import replacing
from tubelet.export.writer import write_bundle
from tubelet.models.detr.checkpoint import load_detr
from tubelet.models.detr.network import LABELS
from tubelet.models.fast import pipeline as fast
from tubelet.models.fast.networks import save_networks


def export_fast(weights: Path, folder: Path, *, reuse: bool = True) -> Bundle:
    """Fill the empty `folder`. reuse: take the graphs of unchanged stages from the shipped bundle."""
    networks = fast.load_networks(weights)
    with tempfile.TemporaryDirectory() as scratch:
        save_networks(networks, Path(scratch, WEIGHTS))  # in today's layout, whichever release trained them
        return write_bundle(
            fast.pipeline(networks.settings, networks, load_detr(fetch(DETR_R50))),
            folder,
            preset="fast",
            settings=dataclasses.asdict(networks.settings),
            labels=LABELS,
            weights=Path(scratch, WEIGHTS),
            detector=DETR_R50,
            policy=DETR_POLICY,
            given_policy=GIVEN_POLICY,
            groups=default_groups(LABELS),
            trained=networks,
            donor=_shipped() if reuse else None,
        )


def _shipped() -> Bundle | None:
    try:
        return Bundle.open()
    except TubeletError:  # it may be what this run is about to mend
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, default=SHIPPED / WEIGHTS, help="default: the shipped ones")
    parser.add_argument("--out", type=Path, default=SHIPPED, help="default: the shipped bundle")
    parser.add_argument("--fresh", action="store_true", help="export unchanged stages again too")
    args = parser.parse_args()
    try:
        with replacing(args.out) as folder:
            export_fast(args.weights, folder, reuse=not args.fresh)
    except TubeletError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
