"""A folder on any file system that fsspec knows."""

import posixpath
import secrets
from dataclasses import dataclass
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from tubelet.errors import TubeletError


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
        return self.root if isinstance(self.fs, LocalFileSystem) else self.fs.unstrip_protocol(self.root)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name) if name else self.root

    def fetch(self, name: str, scratch: Path) -> Path:
        """The file itself if it is local, or else a copy in `scratch`: a decoder seeks all over it."""
        if isinstance(self.fs, LocalFileSystem):
            return Path(self.path(name))
        copy = scratch / f"video{posixpath.splitext(name)[1]}"
        self.fs.get_file(self.path(name), str(copy))
        return copy

    def publish(self, file: Path, name: str, drafts: str) -> None:
        """Copy `file` into the existing folder `drafts`, and rename it: it appears whole or not at all."""
        draft, target = self.path(f"{drafts}/{secrets.token_hex(8)}"), self.path(name)
        self.fs.put_file(str(file), draft)
        self.fs.makedirs(posixpath.dirname(target), exist_ok=True)
        if self.fs.isdir(target):
            raise TubeletError(f"{name}: is a folder in the output; remove it")
        self.fs.mv(draft, target)


def cause(error: BaseException) -> str:
    """One line. Each file system has errors of its own, and not all of them are OSError."""
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
