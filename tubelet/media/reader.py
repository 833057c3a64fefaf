"""The one place where frames come in."""

import glob
import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tubelet.errors import TubeletError
from tubelet.media import images
from tubelet.media.mot import read_info
from tubelet.media.source import DEFAULT_FRAME_RATE, Picture, Source

READ_AHEAD = 8  # a keyframe gap's worth, decoded while the detector runs
READ_AHEAD_BYTES = 100_000_000


def open_source(source: str | os.PathLike[str]) -> Source:
    """A video file, an image, a folder or glob of images, or a MOTChallenge sequence folder."""
    try:
        return _open(os.fspath(source))
    except OSError as error:
        raise TubeletError(f"{os.fspath(source)}: cannot be read ({error.strerror})") from None


def read_ahead(source: Source) -> Generator[Picture, None, None]:
    """The source's pictures, decoded on a thread that stays a few frames ahead."""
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
        raise TubeletError(f"{name}: pipes and devices cannot be read; save the video as a file first")
    if "://" in name:  # the rest of the address may hold a password
        raise TubeletError(
            f"{name.split('://')[0]}:// addresses cannot be read; save the video as a file first"
        )
    if matches := glob.glob(str(path), recursive=True):  # noqa: PTH207 (the pattern may be absolute)
        return _images(name, map(Path, matches))
    raise TubeletError(f"{name}: no such file or folder")


def _images(name: str, paths: Iterable[Path], frame_rate: float = DEFAULT_FRAME_RATE) -> Source:
    return images.ImageFiles(name, images.images_among(paths), frame_rate)
