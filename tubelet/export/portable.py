"""What `tubelet export` does: a bundle that needs no network."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tubelet.bundles.bundle import Bundle
from tubelet.detectors.opening import with_detector
from tubelet.engine.backends.base import Precision
from tubelet.errors import TubeletError
from tubelet.export.output import copy_self_contained, replacing


def export_bundle(
    out: Path,
    *,
    weights: Path | None = None,
    precision: Precision = "auto",
    tensorrt: bool = False,
    calibration: Path | None = None,
    detector: str | None = None,
    labels: Path | None = None,
    detector_size: int | None = None,
    layout: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> Bundle:
    """weights: from `tubelet train`. Without them the shipped graphs are copied, which needs no PyTorch.

    calibration: a video or images, from which the `paper` preset's INT8 graphs take their ranges.
    detector, labels, detector_size: as for `Engine`. The bundle then holds that detector, not the default.
    """
    if weights is not None and not weights.is_file():
        raise TubeletError(
            f"{weights}: no such file; name the weights.safetensors that `tubelet train` wrote"
        )
    paper = False
    if weights is not None:
        from tubelet.models.paper.networks import is_paper

        paper = is_paper(weights)
    if calibration and not paper:
        raise TubeletError("--calibrate: only weights of the paper preset need it; leave it out")
    if paper and precision == "int8" and not calibration:
        raise TubeletError("precision int8: the paper preset needs footage for it; add --calibrate VIDEO")
    with replacing(out) as folder, tempfile.TemporaryDirectory() as scratch:
        if weights is None:
            source = Bundle.open()
        elif paper:
            from tubelet.export.paper import export_paper

            source = export_paper(weights, Path(scratch), calibration)
        else:
            from tubelet.export.fast import export_fast

            source = export_fast(weights, Path(scratch))
        source, _ = with_detector(
            source, detector, labels=labels, size=detector_size, layout=layout, groups=groups
        )
        bundle = copy_self_contained(source, folder, precision)
        if tensorrt:
            from tubelet.engine.backends.plans import write_plans

            write_plans(bundle, precision)
    return Bundle.open(out)
