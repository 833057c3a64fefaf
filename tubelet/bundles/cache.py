"""The detector's checkpoint on this machine: fetched once, checked, and used offline from then on."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from tubelet.bundles.download import download
from tubelet.bundles.manifest import DETECTOR_WEIGHTS, Detector
from tubelet.errors import TubeletError

Made = TypeVar("Made")


def cache_folder() -> Path:
    if chosen := os.environ.get("TUBELET_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tubelet"


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fetch(detector: Detector) -> Path:
    """The checkpoint as a real file. A missing or damaged one is downloaded; a sound one needs no network."""
    folder = cache_folder() / "detectors" / detector.name.replace("/", "--") / detector.revision
    path = folder / DETECTOR_WEIGHTS
    try:
        if _holds(path, detector.checksum):
            return path
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not _holds(path, detector.checksum):  # another process may have fetched it meanwhile
                _download_checked(detector, path)
    except OSError as error:
        raise _unusable(folder, error) from None
    return path


def place(graph: Path, digest: str, weights: Path) -> Path:
    """A copy of `graph` beside `weights`: runtimes read weights only from real files beside a graph.

    Where their folder is read-only, both are copied to one that lasts as long as this process.
    """
    name = f"{digest[:16]}.{graph.name}"
    with suppress(OSError):
        return _copied(graph, digest, weights.with_name(name))
    try:
        folder = _scratch_folder() / checksum(weights)
        folder.mkdir(exist_ok=True)
        _copied(weights, folder.name, folder / weights.name)
        return _copied(graph, digest, folder / name)
    except OSError as error:
        raise _unusable(weights.parent, error) from None


def _copied(source: Path, digest: str, path: Path) -> Path:
    if not _holds(path, digest):
        with FileLock(path.with_name("lock")):
            shutil.copyfile(source, path.with_name("copy.partial")).replace(path)
    return path


def in_cache(name: Path, make: Callable[[Path], Made]) -> Made:
    """`make(path)` for that path in the cache or, where that cannot be written, in a temporary folder."""
    with suppress(OSError):
        return make(cache_folder() / name)
    try:
        return make(_scratch_folder() / name)
    except OSError as error:
        raise _unusable(cache_folder(), error) from None


def _scratch_folder() -> Path:
    """Stands in for a read-only cache, until this process ends."""
    return Path(_scratch().name)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tubelet-")


def _download_checked(detector: Detector, path: Path) -> None:
    partial = path.with_name("download")
    shutil.rmtree(partial, ignore_errors=True)  # what a killed run left
    try:
        file = download(detector, partial)
        if not _holds(file, detector.checksum):
            raise TubeletError(
                f"{detector.name}: the download does not match its pinned checksum; "
                "try again, and check any proxy or HF_ENDPOINT mirror"
            )
        file.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _holds(path: Path, digest: str) -> bool:
    return path.is_file() and checksum(path) == digest


def _unusable(folder: Path, error: OSError) -> TubeletError:
    return TubeletError(
        f"{folder}: cannot be used as the detector's cache ({error.strerror}); "
        "set TUBELET_CACHE to a writable folder with 200 MB free"
    )
