"""Temporary folders that a later process can tell were left by a kill."""

import contextlib
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

PREFIX = "tubelet-scratch-"


@contextlib.contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    """Its lock is held for as long as it exists, and the system frees the locks of a process that dies."""
    folder = Path(parent or tempfile.gettempdir(), PREFIX + secrets.token_hex(8))
    with _removing(folder):
        folder.mkdir(mode=0o700)
        yield folder


def clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(PREFIX + "[0-9a-f]" * 16):
        with contextlib.suppress(OSError), _removing(folder):  # it is in use, or another user's
            pass


@contextlib.contextmanager
def _removing(folder: Path) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, blocking=False, mode=0o600, thread_local=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with contextlib.suppress(OSError):
                lock.unlink()
