"""The one place where frames come in."""

import glob
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from tubelet.errors import TubeletError
from tubelet.media import images
from tubelet.media.logins import may_hold_login
from tubelet.media.mot import read_info
from tubelet.media.source import DEFAULT_FRAME_RATE, DEFAULT_TIMEOUT, Source

STANDARD_INPUT = Path("/dev/stdin")


def open_source(
    source: str | os.PathLike[str] | int,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    camera: bool = False,
    fps: float | None = None,
) -> Source:
    """A video file, images, a sequence folder, an RTSP or HTTP address, a webcam, or "-" for standard input.

    Only a string or a number can name more than a local file: give a Path for names that you do not trust.

    Args:
        timeout: seconds of silence after which a connection has failed.
        camera: a pipe carries live video, so drop the frames that cannot be kept up with.
        fps: the frame rate of images, which have no times of their own.
    """
    if fps is not None and not 1e-6 <= fps <= 1e4:
        raise TubeletError(f"fps {fps!r}: choose a number of frames a second over 0, up to 10000")
    if not 0 < timeout < 1e6:
        raise TubeletError(f"timeout {timeout!r}: choose a number of seconds over 0")
    name = str(source) if isinstance(source, int) else os.fspath(source)
    try:
        passing = _open_passing(name, timeout, camera) if isinstance(source, str | int) else None
        if camera and not passing:
            raise TubeletError("camera: only a pipe can be read as a camera; leave it out for files")
        opened = passing or _open(name)
    except OSError as error:
        raise TubeletError(f"{_shown(name)}: cannot be read ({error.strerror})") from None
    if fps is not None:
        if not isinstance(opened, images.ImageFiles):
            raise TubeletError(f"fps: {opened.name} has times of its own; leave it out")
        opened.frame_rate = fps
    return opened


def _open_passing(name: str, timeout: float, camera: bool) -> Source | None:
    """The source, if it is one that can be read only once."""
    from tubelet.media import addresses
    from tubelet.media.camera import Camera
    from tubelet.media.video_file import Download, PipedVideo, VideoFile

    if re.match(r"[A-Za-z][\w+]+://", name):
        address = addresses.network(name, timeout)
    elif name == "-" or Path(name).is_fifo():
        address = addresses.pipe(name)
        if not camera:
            if name == "-" and sys.platform == "linux" and STANDARD_INPUT.is_file():
                return VideoFile(STANDARD_INPUT)
            return PipedVideo(address, 0 if name == "-" else name)
    elif re.fullmatch(r"\d\d?|webcam:.+", name) and not Path(name).exists():
        address = addresses.webcam(name.removeprefix("webcam:"), timeout)
    elif sys.platform == "linux" and str(Path(name).resolve()).startswith("/dev/video"):
        address = addresses.webcam(name, timeout)
    else:
        return None
    container = address.connect()
    # What HTTP gives with a length is a file. Some Motion JPEG cameras state one all the same.
    download = address.url.startswith("http") and (container.size or 0) > 0
    if download and not camera and container.format.name != "mpjpeg":
        return Download(address.name, container)
    return Camera(address, container)


def _shown(name: str) -> str:
    """A mistyped address is taken for a file's name."""
    return "the source" if may_hold_login(name) else name


def _open(name: str) -> Source:
    if not name:
        raise TubeletError("the source's name is empty; give a video file or a folder of images")
    path = Path(name).expanduser()
    if (path / "seqinfo.ini").is_file():
        info = read_info(path)
        if info.source.is_dir():
            return _images(str(info.source), info.source.iterdir(), info.frame_rate)
        return _open(str(info.source))
    if path.is_dir():
        sequence = path.resolve().parent
        if (sequence / "seqinfo.ini").is_file():
            return _images(name, path.iterdir(), read_info(sequence).frame_rate)
        frames = path / "img1"  # MOT15's sequences have no seqinfo.ini
        return _images(name, (frames if frames.is_dir() else path).iterdir())
    if path.is_file():
        if not path.stat().st_size:
            raise TubeletError(f"{name}: the file is empty")
        if path.suffix.lower() in images.SUFFIXES:
            return _images(name, [path])
        from tubelet.media.video_file import VideoFile

        return VideoFile(path)
    if path.exists():
        raise TubeletError(f"{name}: not a file, a folder or a webcam")
    if matches := _matching(path):
        return _images(name, matches)
    advice = "; a camera's address starts with rtsp:// or http://" * may_hold_login(name)
    raise TubeletError(f"{_shown(name)}: no such file or folder{advice}")


def _matching(pattern: Path) -> list[Path]:
    """A glob, or FFmpeg's %06d. The folders that exist are taken as they are, brackets and all."""
    root = next(folder for folder in pattern.parents if folder.is_dir() or folder == folder.parent)
    rest = re.sub(r"%\d*d", "[0-9]*", str(pattern.relative_to(root)))
    return [root / name for name in glob.glob(rest, root_dir=root, recursive=True)]  # noqa: PTH207


def _images(name: str, paths: Iterable[Path], frame_rate: float = DEFAULT_FRAME_RATE) -> Source:
    if not (files := images.images_among(paths)):
        raise TubeletError(
            f"{name}: no image ({', '.join(images.SUFFIXES)}); for several videos use `tubelet batch`"
        )
    return images.ImageFiles(name, files, frame_rate)
