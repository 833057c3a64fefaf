"""What a batch run is asked to do, and how each video turned out."""

import hashlib
import json
import secrets
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tubelet.bundles.cache import checksum
from tubelet.bundles.manifest import MANIFEST
from tubelet.bundles.weights import open_bundle
from tubelet.errors import TubeletError
from tubelet.serving.batch.folder import RECORDS, Folder
from tubelet.serving.counting import Counts

EVENTS, COUNTS = ".events.csv", ".counts.csv"


@dataclass(frozen=True)
class Job:
    source: Folder
    output: Folder
    formats: tuple[str, ...]  # such as ".jsonl"
    tracking: dict[str, Any]  # keywords of `tubelet.track`
    engine: dict[str, Any]  # keywords of `tubelet.Engine`
    counting: dict[str, Any]  # keywords of `open_counter`; none if nothing is counted
    settings: str  # their digest
    # Where this run moves the results that are no longer current.
    earlier: str = field(
        default_factory=lambda: f"{RECORDS}/earlier/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    )

    @property
    def endings(self) -> tuple[str, ...]:
        """What follows a video's name in the names of its results."""
        return (*self.formats, EVENTS, COUNTS) if self.counting else self.formats


@dataclass(frozen=True)
class Outcome:
    name: str
    frames: int = 0
    skipped: bool = False  # an earlier run finished it
    damage: str | None = None  # what was lost; the good frames were written
    failure: str | None = None  # why nothing was written
    counts: Counts = field(default_factory=dict)
    set_aside: tuple[str, ...] = ()  # files that were moved to `Job.earlier`


def digest_settings(tracking: dict[str, Any], engine: dict[str, Any], counting: dict[str, Any]) -> str:
    """Changes when the results may. Files count by their content, wherever they lie."""
    settings = {
        **tracking,
        **engine,
        **counting,
        "bundle": (bundle := open_bundle(engine.get("bundle"))).folder / MANIFEST,
        "weights": bundle.weights,
        "threads": None,
        "version": version("tubelet"),
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return hashlib.sha256(json.dumps(given, sort_keys=True, default=_content).encode()).hexdigest()


def _content(path: Path) -> list[str]:
    try:
        return [
            checksum(file)
            for file in (sorted(path.iterdir()) if path.is_dir() else [path])
            if not file.is_dir()
        ]
    except OSError as error:
        raise TubeletError(f"{path}: cannot be read ({error.strerror})") from None
