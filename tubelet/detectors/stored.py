"""Keeps a detector's stages in the cache, so that a later run imports no `onnx` and builds nothing."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from filelock import FileLock

from tubelet.bundles.cache import checksum, in_cache
from tubelet.bundles.schema import build
from tubelet.detectors.wiring import DetectorStages

INDEX = "stages.json"


def stored_stages(
    terms: object, write: Callable[[Path], DetectorStages], beside: Path | None = None
) -> tuple[DetectorStages, Path]:
    """The stages, and their folder.

    terms: all that they depend on; write: fills an empty folder with them; beside: the model's own folder.
    """
    key = hashlib.sha256(repr((terms, _code())).encode()).hexdigest()[:24]
    return in_cache(Path("stages", key), lambda folder: (_kept(folder, write, beside), folder))


@cache
def _code() -> list[str]:
    """Stages are built again when the code that builds them has changed."""
    here = Path(__file__).parent
    shared = (here.parent / "bundles" / name for name in ("half.py", "sizing.py"))
    return [checksum(path) for path in (*sorted(here.glob("*.py")), *shared)]


def _kept(folder: Path, write: Callable[[Path], DetectorStages], beside: Path | None) -> DetectorStages:
    if stages := _read(folder, beside):
        return stages
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if stages := _read(folder, beside):  # another process may have built them meanwhile
            return stages
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            stages = write(folder)
            (folder / INDEX).write_text(json.dumps(asdict(stages)), encoding="utf-8")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return stages


def _read(folder: Path, beside: Path | None) -> DetectorStages | None:
    """None if they are missing or damaged, or the model's weights have changed."""
    with suppress(OSError, ValueError):
        stages: DetectorStages = build(DetectorStages, json.loads((folder / INDEX).read_bytes()))
        files = {folder / name: digest for name, digest in stages.checksums.items()}
        files |= {beside / name: digest for name, digest in (stages.sources or {}).items() if beside}
        if all(checksum(path) == digest for path, digest in files.items()):
            return stages
    return None
