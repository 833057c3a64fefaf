"""From what a user names to a bundle that runs it."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path

from filelock import FileLock

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import checksum, in_cache
from tubelet.bundles.manifest import DETECTOR_WEIGHTS, OWN_DETECTOR
from tubelet.bundles.sizing import Canvas
from tubelet.bundles.weights import with_weights
from tubelet.detectors.base import LAYOUTS, SPARE_LAST, DetectorChoice, DetectorFunction
from tubelet.detectors.groups import with_groups, with_labels
from tubelet.detectors.names import Labels, Names, read_labels
from tubelet.detectors.stored import stored_stages
from tubelet.detectors.wiring import (
    MODEL,
    DetectorStages,
    nms_stage,
    resize_stage,
    with_stages,
    without_detector,
)
from tubelet.errors import TubeletError

CONVERSION = 2  # raise it when converted models change, so that the cache's are made again
FORMAT_1_LAYOUTS = ("yolox", SPARE_LAST)  # what its exports took a doubtful file for
LEAST_SIZE, MOST_SIZE = 64, 4096


def with_detector(
    bundle: Bundle,
    choice: DetectorChoice | None,
    *,
    labels: Labels | None = None,
    size: int | None = None,
    layout: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> tuple[Bundle, DetectorFunction | None]:
    """The bundle with the user's detector and classes, and the detector itself if it is a callable."""
    manifest, names = bundle.manifest, None if labels is None else read_labels(labels)
    assumed: tuple[str, ...] = ()
    if choice is None and (own := manifest.own_detector):
        choice, size = bundle.file(OWN_DETECTOR), size or own.size
        names, assumed = names or Names(own.names, str(choice)), FORMAT_1_LAYOUTS
    if (choice is not None or names or size or groups) and manifest.preset != "fast":
        raise TubeletError(f"the {manifest.preset} preset has its own detector and classes; use the fast one")
    if layout not in (None, *LAYOUTS):
        raise TubeletError(f"layout {layout!r}: unknown; choose from {', '.join(LAYOUTS)}")
    if (choice is not None or names or groups) and "class_table" not in manifest.programs["select"].inputs:
        bundle = _with_todays_graphs(bundle)
    function = choice if callable(choice) else None
    if choice is not None and not callable(choice):
        bundle = _with_model(without_detector(bundle), choice, names, size, layout, assumed)
    elif layout:
        raise TubeletError("layout: describes an ONNX file; give one as the detector, or leave it out")
    elif function and size is not None:
        raise TubeletError("detector_size: a callable sizes its own input; leave it out")
    else:
        if names and (given := names.for_classes(None)) != manifest.labels:
            bundle = without_detector(replace(bundle, manifest=with_labels(bundle.manifest, given)))
        if size is not None:
            bundle = _resized(bundle, size)
    if groups:
        bundle = replace(bundle, manifest=with_groups(bundle.manifest, groups))
    return bundle, function


def _with_todays_graphs(old: Bundle) -> Bundle:
    """Format 1's graphs know only COCO's classes. Its weights stay, and any DETR that it holds."""
    new = with_weights(Bundle.open(), old.weights)
    if DETECTOR_WEIGHTS not in old.manifest.checksums:
        return new
    stage = old.manifest.stages[MODEL]  # its graphs lie beside those weights
    checksums = {file: old.manifest.checksums[file] for file in (DETECTOR_WEIGHTS, *stage.graphs.values())}
    return with_stages(new, DetectorStages({MODEL: stage}, checksums, {}), old.folder)


def _with_model(
    bundle: Bundle,
    choice: str | os.PathLike[str],
    names: Names | None,
    size: int | None,
    layout: str | None,
    assumed: tuple[str, ...],
) -> Bundle:
    size = None if size is None else _checked_size(size, MOST_SIZE)
    name, path = os.fspath(choice), onnx_file(choice, size)

    def write(folder: Path) -> DetectorStages:
        from tubelet.detectors.building import write_model
        from tubelet.detectors.onnx_file import OnnxFile

        file = OnnxFile(path, name, size)
        return write_model(bundle, file, file.describe(layout, names, assumed), folder)

    try:
        digest = checksum(path)
    except OSError as error:
        raise TubeletError(f"{name}: cannot be read ({error.strerror})") from None
    nms = bundle.manifest.stages[nms_stage(bundle.manifest)]
    terms = digest, size, layout, assumed, names and replace(names, where=""), nms
    stages, folder = stored_stages(
        (*terms, Path(name).name, bundle.manifest.checksums[nms.graphs["fp32"]]), write, path.parent
    )
    return with_stages(replace(bundle, manifest=with_labels(bundle.manifest, stages.labels)), stages, folder)


def _resized(bundle: Bundle, size: int) -> Bundle:
    """The bundle's own detector, with that longer side."""
    stage = bundle.manifest.stages.get(resize_stage("rgb"))
    if not (stage and stage.kernel):
        raise TubeletError("detector_size: there is no detector for these labels; give one, or leave it out")
    canvas = Canvas.of(stage.kernel.settings)
    if canvas.size:
        if _checked_size(size, MOST_SIZE) == max(canvas.size):
            return bundle
        raise TubeletError(
            f"{bundle.folder}: its detector takes only {canvas.size[1]}x{canvas.size[0]} pixels; "
            "export it again at that size"
        )
    axis = bundle.manifest.axes["detector_width"]
    canvas = replace(canvas, long=_checked_size(size, axis.most), least=axis.least, enlarge=True)

    def write(folder: Path) -> DetectorStages:
        from tubelet.detectors.building import write_resizing

        return write_resizing(canvas, folder)

    return with_stages(bundle, *stored_stages(canvas, write))


def _checked_size(size: int, most: int) -> int:
    if not (isinstance(size, Integral) and LEAST_SIZE <= int(size) <= most):
        raise TubeletError(
            f"detector size {size!r}: choose a whole number of pixels from {LEAST_SIZE} to {most}"
        )
    return int(size)


def onnx_file(choice: str | os.PathLike[str], size: int | None) -> Path:
    """The file itself, or a Hugging Face model's conversion, which is made once and kept in the cache."""
    name, path = os.fspath(choice), Path(choice).expanduser()
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        if not path.is_file():
            raise TubeletError(f"{name}: no such file")
        return path
    if (path / "config.json").is_file():
        name = str(path.resolve())
        stamp = [
            (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(path.iterdir()) if f.is_file()
        ]
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not path.exists():
        stamp = []
    else:
        raise TubeletError(
            f"{name}: not a detector; give an .onnx file, a Hugging Face name such as ustc-community/"
            "dfine-nano-coco, or a folder with config.json (export .pt and .pth files to ONNX first)"
        )
    key = hashlib.sha256(repr((CONVERSION, name, stamp, size)).encode()).hexdigest()[:16]
    file = f"{path.resolve().name}-{key}.onnx"
    return in_cache(Path("converted", file), partial(_converted, name, size))


def _converted(name: str, size: int | None, path: Path) -> Path:
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.is_file():
                from tubelet.detectors.hugging_face import convert

                path.with_suffix(".partial").write_bytes(convert(name, size))
                path.with_suffix(".partial").replace(path)
    return path
