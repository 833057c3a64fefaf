"""One run's hold on an output's name: its lock, its draft, and what was there before."""

import contextlib
import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

from filelock import FileLock, Timeout

from tubelet.analytics.counting import SHORT_GAP
from tubelet.errors import TubeletError
from tubelet.media.growing import sync

PREFIX = ".tubelet-"
LOCK_WAIT = 1.0  # seconds; another run that clears leftovers holds a lock for a moment


class Claim:
    """Its hidden files lie beside the output, so that a rename puts the draft in place."""

    def __init__(self, path: Path) -> None:
        self.target = path.resolve()
        digest = hashlib.sha256(os.fsencode(self.target.name)).hexdigest()[:12]
        self.draft = self.target.with_name(f"{PREFIX}{digest}.part")
        self.visits = self.draft.with_suffix(".visits")  # what a killed run hands to the next
        self._lock = _lock_of(self.draft)
        try:
            self._lock.acquire(LOCK_WAIT)
        except Timeout:
            raise TubeletError(
                f"{path}: another run is writing it; stop that one, or give another name"
            ) from None
        _remove(self.draft)
        self._mode = self.target.stat().st_mode if self.target.exists() else None

    def keep_mode(self, path: Path) -> None:
        """Give `path`, once it exists, the permissions of the earlier output."""
        if self._mode is not None and path.exists():
            path.chmod(self._mode)
            self._mode = None

    def place(self) -> None:
        sync(self.draft)
        self.keep_mode(self.draft)
        if self.target.is_dir():
            self.target.rmdir()
        self.draft.replace(self.target)

    def release(self) -> None:
        _release(self._lock, self.draft)


def clear_leftovers(folder: Path) -> None:
    """Remove the hidden files of runs that were killed. A run that is alive holds its lock."""
    with contextlib.suppress(OSError):
        for path in list(folder.glob(f"{PREFIX}{'[0-9a-f]' * 12}.*")):
            with contextlib.suppress(OSError):  # filelock's Timeout is one, and so is another user's file
                if path.suffix in (".part", ".lock") and path.exists():
                    lock = _lock_of(path)
                    lock.acquire(0)
                    _release(lock, path.with_suffix(".part"))
                elif path.suffix == ".visits" and time.time() - path.stat().st_mtime > SHORT_GAP:
                    path.unlink()


def set_aside(paths: Iterable[Path]) -> list[Path]:
    """Name an earlier recording's files by its end, as `a.2027-01-04T173447Z.csv`. Returns those names."""
    kept = [path for path in paths if (any(path.iterdir()) if path.is_dir() else path.exists())]
    if not kept:
        return []
    ended = datetime.fromtimestamp(max(path.stat().st_mtime for path in kept), timezone.utc)
    for number in itertools.count(1):
        stamp = f"{ended:%Y-%m-%dT%H%M%SZ}" + f"_{number}" * (number > 1)
        names = [path.with_name(f"{path.stem}.{stamp}{path.suffix}") for path in kept]
        if not any(map(os.path.lexists, names)):
            break
    for path, name in zip(kept, names, strict=True):
        path.rename(name)
    return names


def _lock_of(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


def _release(lock: FileLock, draft: Path) -> None:
    try:
        with contextlib.suppress(OSError):
            _remove(draft)
            Path(lock.lock_file).unlink()  # while it is held, or it could be another run's by then
    finally:
        lock.release()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
