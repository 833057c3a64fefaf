"""A folder of graphs and weights. Opening one reads JSON and hashes files; it runs nothing from it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tubelet.bundles import cache
from tubelet.bundles.manifest import DETECTOR_WEIGHTS, MANIFEST, MEND, WEIGHTS, Manifest
from tubelet.errors import TubeletError

SHIPPED = Path(__file__).resolve().parent / "fast"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    elsewhere: Mapping[str, Path] = field(default_factory=dict)  # files that are not in the folder, by name

    @staticmethod
    def open(folder: str | os.PathLike[str] | None = None) -> "Bundle":
        """The bundle in `folder`, or the shipped one. The detector's weights are checked when first used."""
        path = SHIPPED if folder is None else Path(folder).absolute()
        if not os.path.isfile(path / MANIFEST):  # noqa: PTH113 (Path.is_file raises in a closed folder)
            raise TubeletError(f"{path}: not a bundle (no {MANIFEST}); write one with `tubelet export`")
        bundle = Bundle(path, Manifest.read(path / MANIFEST))
        for name in bundle.manifest.checksums:
            if name != DETECTOR_WEIGHTS:
                bundle._checked(name)
        return bundle

    def file(self, name: str) -> Path:
        return self.elsewhere.get(name, self.folder / name)

    @property
    def weights(self) -> Path:
        """The trained modules' weights."""
        return self.file(WEIGHTS)

    @cached_property
    def detector_weights(self) -> Path:
        """The detector's checkpoint: the bundle's own, or else the cache's, which is fetched on first use."""
        if DETECTOR_WEIGHTS in self.manifest.checksums:
            return self._checked(DETECTOR_WEIGHTS)
        return cache.fetch(self.manifest.detector)

    def graph_name(self, stage: str, precision: str) -> str:
        """The file of a stage's graph at `precision`, or at FP32 if it has no such graph."""
        graphs: dict[str, str] = {str(key): file for key, file in self.manifest.stages[stage].graphs.items()}
        return graphs.get(precision, graphs["fp32"])

    def graph(self, stage: str, precision: str) -> Path:
        """That graph, with the weights it points into beside it. Load it by this path, not from bytes."""
        name = self.graph_name(stage, precision)
        path = self.file(name)
        if self.manifest.stages[stage].uses_detector and self.detector_weights.parent != path.parent:
            return cache.place(path, self.manifest.checksums[name], self.detector_weights)
        return path

    def _checked(self, name: str) -> Path:
        path = self.file(name)
        try:
            if not path.is_file():
                raise TubeletError(f"{path}: missing from the bundle; {MEND}")
            if path.resolve().parent != path.parent.resolve():
                raise TubeletError(f"{path}: a link that leaves the bundle's folder; copy the file in")
            if cache.checksum(path) != self.manifest.checksums[name]:
                raise TubeletError(f"{path}: damaged (its checksum is not the manifest's); {MEND}")
        except OSError as error:
            raise TubeletError(f"{path}: cannot be read ({error.strerror}); {MEND}") from None
        return path
