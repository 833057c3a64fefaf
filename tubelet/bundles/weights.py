"""Puts other trained weights under a bundle's graphs, which hold none of their own. Needs no PyTorch."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from tubelet.bundles.bundle import SHIPPED, Bundle
from tubelet.bundles.cache import checksum, in_cache
from tubelet.bundles.manifest import MANIFEST, WEIGHTS
from tubelet.errors import TubeletError

OPEN = "open"  # in place of a bundle's folder: the shipped graphs, with the weights that anyone may use


def open_bundle(folder: str | os.PathLike[str] | None) -> Bundle:
    if folder is not None and os.fspath(folder) == OPEN and not Path(folder, MANIFEST).is_file():
        return with_weights(Bundle.open(), SHIPPED.with_name(OPEN) / WEIGHTS)
    return Bundle.open(folder)


def read_header(path: Path) -> tuple[dict[str, Any], int]:
    """A .safetensors file's entries by name, and where the offsets in them count from."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        return dict(json.loads(file.read(min(length, 1 << 26)))), 8 + length


def fits(bundle: Bundle, weights: Path) -> bool:
    """Whether `weights` are of networks of the bundle's sizes."""
    try:
        return json.loads(read_header(weights)[0]["__metadata__"]["settings"]) == bundle.manifest.settings
    except (OSError, ValueError, KeyError, TypeError):
        return False


def with_weights(bundle: Bundle, weights: Path) -> Bundle:
    """A `fast` bundle of format 2 with weights that `tubelet train` wrote, in this or any earlier release."""
    data, manifest = _laid_out(weights, bundle), bundle.manifest
    checksums = {**manifest.checksums, WEIGHTS: hashlib.sha256(data).hexdigest()}
    # Runtimes read weights only from beside a graph.
    graphs = [
        file
        for stage in manifest.stages.values()
        if not stage.uses_detector
        for file in stage.graphs.values()
    ]

    def write(folder: Path) -> Bundle:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            for name in (WEIGHTS, *graphs):
                if not (folder / name).is_file() or checksum(folder / name) != checksums[name]:
                    (folder / name).write_bytes(data if name == WEIGHTS else bundle.file(name).read_bytes())
        moved = {**bundle.elsewhere, **{name: folder / name for name in (WEIGHTS, *graphs)}}
        return Bundle(bundle.folder, replace(manifest, checksums=checksums), moved)

    return in_cache(Path("weights", hashlib.sha256(repr(checksums).encode()).hexdigest()[:16]), write)


def _laid_out(weights: Path, bundle: Bundle) -> bytes:
    """The bundle's weights file, with each tensor replaced by the one of its name in `weights`."""
    (ours, our_start), data = read_header(bundle.weights), bytearray(bundle.weights.read_bytes())
    try:
        if not fits(bundle, weights):
            raise ValueError
        (theirs, their_start), source = read_header(weights), weights.read_bytes()
        for name in ours.keys() - {"__metadata__"}:
            begin, end = (our_start + offset for offset in ours[name]["data_offsets"])
            values = memoryview(source)[their_start + theirs[name]["data_offsets"][0] :][: end - begin]
            same = all(ours[name][key] == theirs[name][key] for key in ("dtype", "shape"))
            finite = ours[name]["dtype"] != "F32" or np.isfinite(np.frombuffer(values, "<f4")).all()
            if not (same and finite and len(values) == end - begin):
                raise ValueError
            data[begin:end] = values
    except (OSError, ValueError, KeyError, TypeError, IndexError):
        raise TubeletError(f"{weights}: not weights that `tubelet train` wrote, or damaged") from None
    return bytes(data)
