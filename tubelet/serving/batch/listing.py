"""Finds the videos under a folder."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

from tubelet.errors import TubeletError
from tubelet.serving.batch.folder import Folder, cause

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf", ".ogv", ".mxf"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".dv", ".dav", ".y4m", ".mjpeg", ".mjpg", ".gif"),
    *(".h264", ".264", ".h265", ".265", ".hevc"),
)
# What the file systems call the things that change when a file does.
VERSION_KEYS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "updated", "modify", "CRC")


@dataclass(frozen=True)
class Video:
    name: str  # within the input folder
    version: dict[str, str]


@dataclass
class Listing:
    videos: list[Video] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # names, with the cause
    others: int = 0  # files that are not named like videos


def list_videos(source: Folder, output: Folder) -> Listing:
    """Leaves out hidden files and folders, and `output` where it lies inside `source`."""
    listing = Listing()

    def visit(folder: str) -> None:
        for entry in sorted(source.fs.ls(source.path(folder), detail=True), key=lambda entry: entry["name"]):
            path = entry["name"].rstrip("/")
            name = posixpath.join(folder, posixpath.basename(path))
            left_out = path == source.path(folder).rstrip("/") or Folder(source.fs, path) == output
            if left_out or posixpath.basename(name).startswith("."):
                continue
            try:
                if entry["type"] == "directory":
                    visit(name)
                elif name.lower().endswith(SUFFIXES):
                    target = source.fs.info(path) if entry.get("islink") else entry
                    listing.videos.append(Video(name, _version(target)))
                else:
                    listing.others += 1
            except OSError as error:
                listing.unreadable[name] = f"cannot be read ({cause(error)})"

    try:
        if not source.fs.isdir(source.root):
            raise FileNotFoundError("no such folder; for a single video use `tubelet track`")
        visit("")
    except Exception as error:
        raise TubeletError(f"{source}: {cause(error)}") from None
    if not listing.videos and not listing.unreadable:
        raise TubeletError(f"{source}: holds no video; their names must end in {', '.join(SUFFIXES)}")
    return listing


def _version(entry: dict[str, Any]) -> dict[str, str]:
    return {key: str(entry[key]) for key in VERSION_KEYS if key in entry}
