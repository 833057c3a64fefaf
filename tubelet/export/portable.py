"""What `tubelet export` does: a bundle that needs no network."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import checksum
from tubelet.bundles.manifest import MANIFEST, OWN_DETECTOR, WEIGHTS, OwnDetectorSpec
from tubelet.detectors.names import read_labels
from tubelet.detectors.onnx_file import OnnxDetector
from tubelet.detectors.opening import onnx_file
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
    if (labels or detector_size) and not detector:
        raise TubeletError(
            "--labels and --detector-size describe a --detector; add one, or give them to track"
        )
    if detector and paper:
        raise TubeletError("--detector: the paper preset has its own; leave it out")
    names = read_labels(labels) if labels else None
    own = OnnxDetector(onnx_file(detector, detector_size), names, detector_size) if detector else None
    with replacing(out) as folder, tempfile.TemporaryDirectory() as scratch:
        if weights is None:
            source = Bundle.open()
        elif paper:
            from tubelet.export.paper import export_paper

            source = export_paper(weights, Path(scratch), calibration)
        else:
            from tubelet.export.fast import export_fast

            source = export_fast(weights, Path(scratch))
        bundle = copy_self_contained(_without_detector(source) if own else source, folder, precision)
        if own:
            bundle = _with_own(bundle, own, detector_size)
        if tensorrt:
            from tubelet.engine.backends.plans import write_plans

            write_plans(bundle, precision)
    return Bundle.open(out)


def _without_detector(bundle: Bundle) -> Bundle:
    manifest = bundle.manifest
    programs = {name: each for name, each in manifest.programs.items() if not name.startswith("detect.")}
    used = {step.stage for program in programs.values() for step in program.steps}
    stages = {name: stage for name, stage in manifest.stages.items() if name in used}
    files = {WEIGHTS, *(file for stage in stages.values() for file in stage.graphs.values())}
    checksums = {file: digest for file, digest in manifest.checksums.items() if file in files}
    return Bundle(bundle.folder, replace(manifest, stages=stages, programs=programs, checksums=checksums))


def _with_own(bundle: Bundle, own: OnnxDetector, size: int | None) -> Bundle:
    copy = shutil.copyfile(own.path, bundle.folder / OWN_DETECTOR)
    try:
        OnnxDetector(copy, own.names, size)
    except TubeletError:
        raise TubeletError(f"{own.path}: keeps its weights in other files; save it as one file") from None
    checksums = {**bundle.manifest.checksums, OWN_DETECTOR: checksum(copy)}
    manifest = replace(bundle.manifest, checksums=checksums, own_detector=OwnDetectorSpec(own.names, size))
    manifest.write(bundle.folder / MANIFEST)
    return Bundle.open(bundle.folder)
