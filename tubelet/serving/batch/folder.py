"""A folder on any file system that fsspec knows."""

import contextlib
import posixpath
import secrets
from dataclasses import dataclass
from glob import has_magic
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from tubelet.errors import TubeletError

RECORDS = ".tubelet"  # in the output folder
DRAFTS = f"{RECORDS}/drafts"
ATTEMPTS = 4  # to publish a file


@dataclass(frozen=True)
class Folder:
    """Names are relative, with forward slashes, and never patterns. It can be sent to a worker."""

    fs: fsspec.AbstractFileSystem
    root: str

    @staticmethod
    def at(address: str) -> "Folder":
        if not address:
            raise TubeletError(
                "a folder's name is empty; give a path, or an address such as s3://bucket/videos"
            )
        try:
            return Folder(*fsspec.url_to_fs(address))
        except (ImportError, OSError, ValueError) as error:  # the rest of the address may hold a password
            raise TubeletError(f"{address.split('://')[0]}:// cannot be opened ({cause(error)})") from None

    def __str__(self) -> str:
        return self.address("")

    def address(self, name: str) -> str:
        path = self.path(name)
        return path if isinstance(self.fs, LocalFileSystem) else self.fs.unstrip_protocol(path)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name) if name else self.root

    def fetch(self, name: str, scratch: Path) -> Path:
        """The file itself if it is local, or else a copy in `scratch`: a decoder seeks all over it."""
        if isinstance(self.fs, LocalFileSystem):
            return Path(self.path(name))
        copy = scratch / f"video{posixpath.splitext(name)[1]}"
        self.fs.get_file(self.path(name), str(copy))
        return copy

    def publish(self, file: Path, name: str) -> None:
        """Copy `file` among the drafts, and rename it: it appears whole or not at all."""
        for attempt in range(1, ATTEMPTS + 1):
            draft = self._new_draft()
            try:
                self.fs.put_file(str(file), self.path(draft))
                return self.move(draft, name)
            except FileNotFoundError:  # another run has just cleared the drafts
                if attempt == ATTEMPTS:
                    raise

    def move(self, name: str, new_name: str) -> None:
        target = self.path(new_name)
        self.fs.makedirs(posixpath.dirname(target), exist_ok=True)
        if self.fs.isdir(target):
            raise TubeletError(f"{new_name}: is a folder in the output; remove it")
        # Not `mv` alone, which in an object store takes a name with brackets for a pattern.
        if isinstance(self.fs, LocalFileSystem) or not has_magic(self.path(name)):
            self.fs.mv(self.path(name), target)
        else:
            self.fs.cp_file(self.path(name), target)
            self.fs.rm_file(self.path(name))

    def check_writable(self) -> None:
        try:
            self.fs.touch(self.path(self._new_draft()))
        except Exception as error:
            raise TubeletError(f"{self}: cannot be written ({cause(error)}); choose another") from None

    def clear_drafts(self) -> None:
        """Those of any run. No lock can tell a dead run on every file system, so a living one tries again."""
        with contextlib.suppress(OSError):
            self.fs.invalidate_cache(self.path(DRAFTS))
            for draft in self.fs.find(self.path(DRAFTS)):
                with contextlib.suppress(OSError):
                    self.fs.rm_file(draft)

    def _new_draft(self) -> str:
        self.fs.makedirs(self.path(DRAFTS), exist_ok=True)
        return f"{DRAFTS}/{secrets.token_hex(8)}"


def cause(error: BaseException) -> str:
    """One line. Each file system has errors of its own, and not all of them are OSError."""
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
