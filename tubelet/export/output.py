"""Writes a bundle's folder without ever harming an earlier one. Needs no PyTorch."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import DETECTOR_WEIGHTS, MANIFEST, Manifest
from tubelet.errors import TubeletError

KEPT_GRAPHS = {
    "auto": ("fp32", "fp16", "int8", "uint8"),
    "fp32": ("fp32",),
    "fp16": ("fp32", "fp16"),
    "int8": ("fp32", "fp16", "int8", "uint8"),  # on a GPU, stages with no 8-bit graph run in FP16
}
SCRATCH = ".tubelet-"


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """An empty folder to fill. On success its files replace the bundle in `out`; notes and the like stay."""
    try:
        if out.exists() and not _may_replace(out):
            raise TubeletError(f"{out}: exists and is not a bundle; name a new or empty folder")
        created = not out.exists()
        out.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=out) as scratch:
                yield Path(scratch)
                _move_in(Path(scratch), out)
        except BaseException:
            if created:
                with suppress(OSError):
                    out.rmdir()
            raise
    except OSError as error:
        raise TubeletError(
            f"{out}: cannot be written ({error.strerror}); name a writable folder with 400 MB free"
        ) from None


def copy_self_contained(source: Bundle, folder: Path, precision: str = "auto") -> Bundle:
    """Copy `source` into the empty `folder`, with its detector's weights and the graphs for `precision`."""
    manifest = source.manifest
    stages, checksums = {}, dict(manifest.checksums)
    for name, stage in manifest.stages.items():
        kept = {key: file for key, file in stage.graphs.items() if key in KEPT_GRAPHS[precision]}
        stages[name] = dataclasses.replace(stage, graphs=kept)
        for file in set(stage.graphs.values()) - set(kept.values()):
            checksums.pop(file, None)
    for file in checksums.keys() - {DETECTOR_WEIGHTS}:
        shutil.copyfile(source.file(file), folder / file)
    if any(stage.uses_detector for stage in stages.values()):
        shutil.copyfile(source.detector_weights, folder / DETECTOR_WEIGHTS)
        checksums[DETECTOR_WEIGHTS] = manifest.detector.checksum
    for note in source.folder.glob("*.md"):  # the model card's terms travel with the weights
        shutil.copyfile(note, folder / note.name)
    dataclasses.replace(manifest, stages=stages, checksums=checksums).write(folder / MANIFEST)
    return Bundle.open(folder)


def _may_replace(out: Path) -> bool:
    """Whether `out` holds a bundle, even a damaged one, or nothing but notes."""
    if not out.is_dir():
        return False
    if (out / MANIFEST).is_file():
        with (out / MANIFEST).open("rb") as file:
            return b'"format_version"' in file.read(64)
    return all(path.name.startswith(SCRATCH) or path.suffix == ".md" for path in out.iterdir())


def _move_in(scratch: Path, out: Path) -> None:
    new = sorted(path.name for path in scratch.iterdir())
    stale = {path.name for path in out.glob("*.plan")}
    with suppress(TubeletError):  # a damaged manifest cannot say which files were its own
        stale.update(Manifest.read(out / MANIFEST).checksums)
    for name in sorted(new, key=MANIFEST.__eq__):
        (scratch / name).replace(out / name)
    for name in stale.difference(new):
        (out / name).unlink(missing_ok=True)
