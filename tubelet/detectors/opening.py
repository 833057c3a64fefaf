"""From what a user names to a detector."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import cache_folder
from tubelet.bundles.sessions import CPU, onnxruntime, usable_cores
from tubelet.detectors.base import CallableDetector, DetectorChoice, OwnDetector
from tubelet.detectors.names import Labels, read_labels
from tubelet.detectors.onnx_file import OnnxDetector
from tubelet.errors import TubeletError

CONVERSION = 1  # raise it when converted models change, so that the cache's are made again


def with_detector(
    bundle: Bundle,
    choice: DetectorChoice | None,
    *,
    labels: Labels | None = None,
    size: int | None = None,
    layout: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> tuple[Bundle, Callable[[Any], Any] | None]:
    """The bundle with the user's detector and classes, and the detector itself if it is a callable."""
    manifest, names = bundle.manifest, None if labels is None else read_labels(labels)
    if choice is None:
        return replace(bundle, manifest=replace(manifest, labels=names or manifest.labels)), None
    own = open_detector(choice, names, manifest.labels, size, None, None)
    manifest = replace(manifest, labels=own.labels)
    return replace(bundle, manifest=manifest), lambda image: own.find(image, image.shape[:2], 0.1)


def open_detector(
    choice: DetectorChoice,
    names: tuple[str, ...] | None,
    usual_names: tuple[str, ...],
    size: int | None,
    threads: int | None,
    gpu: int | None,
) -> OwnDetector:
    """usual_names: for a callable that comes with none; gpu: the one to run on, if ONNX Runtime can."""
    if callable(choice):
        if size:
            raise TubeletError("detector_size: a callable sizes its own input; leave it out")
        return CallableDetector(choice, names or usual_names)
    providers: tuple[Any, ...] = CPU
    if gpu is not None and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers = (("CUDAExecutionProvider", {"device_id": gpu}), *CPU)
    return OnnxDetector(onnx_file(choice, size), names, size, threads or usable_cores(), providers)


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
    converted = cache_folder() / "converted" / f"{path.resolve().name}-{key}.onnx"
    if not converted.is_file():
        from tubelet.detectors.hugging_face import convert

        try:
            converted.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(converted.with_suffix(".lock")):
                if not converted.is_file():
                    converted.with_suffix(".partial").write_bytes(convert(name, size))
                    converted.with_suffix(".partial").replace(converted)
        except OSError as error:
            raise TubeletError(
                f"{converted.parent}: cannot be written ({error.strerror}); set TUBELET_CACHE elsewhere"
            ) from None
    return converted
