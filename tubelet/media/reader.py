"""The one place where frames come in."""

import glob
import os
import re
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tubelet.errors import TubeletError
from tubelet.media import images
from tubelet.media.mot import read_info
from tubelet.media.source import DEFAULT_FRAME_RATE, DEFAULT_TIMEOUT, Picture, Source

READ_AHEAD = 8  # a keyframe gap's worth, decoded while the detector runs
READ_AHEAD_BYTES = 100_000_000


def open_source(
    source: str | os.PathLike[str] | int, *, timeout: float = DEFAULT_TIMEOUT, camera: bool = False
) -> Source:
    """A video file, images, a sequence folder, an RTSP or HTTP address, a webcam, or "-" for standard input.

    Only a string or a number can name more than a local file: give a Path for names that you do not trust.

    Args:
        timeout: seconds of silence after which a connection has failed.
        camera: a pipe carries live video, so drop the frames that cannot be kept up with.
    """
    if not 0 < timeout < 1e6:
        raise TubeletError(f"timeout {timeout!r}: choose a number of seconds over 0")
    name = str(source) if isinstance(source, int) else os.fspath(source)
    try:
        passing = _open_passing(name, timeout, camera) if isinstance(source, str | int) else None
        if camera and not passing:
            raise TubeletError("camera: only a pipe can be read as a camera; leave it out for files")
        return passing or _open(name)
    except OSError as error:
        raise TubeletError(f"{_shown(name)}: cannot be read ({error.strerror})") from None


def read_ahead(source: Source) -> Generator[Picture, None, None]:
    """The source's pictures, decoded on a thread that stays a few frames ahead."""
    if source.live:  # it has a thread of its own, and must not get ahead
        yield from source.pictures()
        return
    depth = min(READ_AHEAD, max(2, READ_AHEAD_BYTES // (3 * source.width * source.height)))
    with closing(source.pictures()) as pictures:
        decoder = ThreadPoolExecutor(1, thread_name_prefix="tubelet-decode")
        try:
            queue = deque(decoder.submit(next, pictures, None) for _ in range(depth))
            while (picture := queue.popleft().result()) is not None:
                queue.append(decoder.submit(next, pictures, None))
                yield picture
        finally:
            decoder.shutdown(cancel_futures=True)


def _open_passing(name: str, timeout: float, camera: bool) -> Source | None:
    """The source, if it is one that can be read only once."""
    from tubelet.media import addresses
    from tubelet.media.camera import Camera
    from tubelet.media.video_file import PassingVideo

    if re.match(r"[A-Za-z][\w+]+://", name):
        address = addresses.network(name, timeout)
    elif name == "-" or Path(name).is_fifo():
        address = addresses.pipe(name)
    elif re.fullmatch(r"\d\d?|webcam:.+", name) and not Path(name).exists():
        address = addresses.webcam(name.removeprefix("webcam:"), timeout)
    elif sys.platform == "linux" and str(Path(name).resolve()).startswith("/dev/video"):
        address = addresses.webcam(name, timeout)
    else:
        return None
    container = address.connect()
    # What HTTP gives with a length is a file. Some Motion JPEG cameras state one all the same.
    download = address.url.startswith("http") and (container.size or 0) > 0
    if camera or (address.timeout and (not download or container.format.name == "mpjpeg")):
        return Camera(address, container)
    return PassingVideo(address.name, container)


def _shown(name: str) -> str:
    """A mistyped address is taken for a file's name, and may hold a password."""
    return "the source" if re.search(r":.*@|:/|pass(word)?=|pwd=", name[2:], re.IGNORECASE) else name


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
        return _images(name, path.iterdir())
    if path.is_file():
        if not path.stat().st_size:
            raise TubeletError(f"{name}: the file is empty")
        if path.suffix.lower() in images.SUFFIXES:
            return _images(name, [path])
        from tubelet.media.video_file import VideoFile

        return VideoFile(path)
    if path.exists():
        raise TubeletError(f"{name}: not a file, a folder or a webcam")
    if matches := glob.glob(str(path), recursive=True):  # noqa: PTH207 (the pattern may be absolute)
        return _images(name, map(Path, matches))
    raise TubeletError(f"{_shown(name)}: no such file or folder")


def _images(name: str, paths: Iterable[Path], frame_rate: float = DEFAULT_FRAME_RATE) -> Source:
    return images.ImageFiles(name, images.images_among(paths), frame_rate)
