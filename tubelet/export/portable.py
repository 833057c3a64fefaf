"""What `tubelet export` does: a bundle that needs no network."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.weights import fits, with_weights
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
    """weights: from `tubelet train`. Those of the shipped networks' sizes need no PyTorch.

    calibration: a video or images, from which the INT8 graphs of `detector` or `paper` take their ranges.
    detector, labels, detector_size, layout, groups: as for `Engine`, which would run these very graphs.
    """
    if weights is not None and not weights.is_file():
        raise TubeletError(
            f"{weights}: no such file; name the weights.safetensors that `tubelet train` wrote"
        )
    paper, shipped = False, Bundle.open()
    if weights is not None and not fits(shipped, weights):
        from tubelet.models.paper.networks import is_paper

        paper = is_paper(weights)
    if calibration and not (paper or detector):
        raise TubeletError("--calibrate: only a --detector or the paper preset needs it; leave it out")
    if (paper or detector) and precision == "int8" and not calibration:
        needs = "the paper preset" if paper else "a --detector"
        raise TubeletError(f"precision int8: {needs} needs footage for it; add --calibrate VIDEO")
    if calibration and detector and precision in ("fp32", "fp16"):
        raise TubeletError(
            f"--calibrate: makes INT8 graphs, which precision {precision} leaves out; give one"
        )
    if paper and (detector or labels or detector_size or groups):
        raise TubeletError("the paper preset has its own detector and classes; use the fast one")
    with replacing(out) as folder, tempfile.TemporaryDirectory() as scratch:
        if weights is None:
            source = shipped
        elif fits(shipped, weights):
            source = with_weights(shipped, weights)
        elif paper:
            from tubelet.export.paper import export_paper

            source = export_paper(weights, Path(scratch), calibration)
        else:
            from tubelet.export.fast import export_fast

            source = export_fast(weights, Path(scratch))
        source, _ = with_detector(
            source, detector, labels=labels, size=detector_size, layout=layout, groups=groups
        )
        if detector and calibration:
            from tubelet.export.detector_int8 import with_int8

            source = with_int8(source, calibration, Path(tempfile.mkdtemp(dir=scratch)))
        bundle = copy_self_contained(source, folder, precision)
        if tensorrt:
            from tubelet.engine.backends.plans import write_plans

            write_plans(bundle, precision)
    return Bundle.open(out)
