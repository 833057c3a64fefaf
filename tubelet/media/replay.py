"""Gives a saved run's frames again, with the pictures of its video where they are wanted."""

import contextlib
from collections.abc import Generator, Iterator
from datetime import datetime

from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.read_ahead import read_ahead
from tubelet.media.saved_run import SavedRun
from tubelet.media.source import DamagedVideoError, Picture, Source


class _NoVideo(Source):
    """What the results say of their source."""

    def __init__(self, saved: SavedRun) -> None:
        self.name, self.files, self.frame_rate = str(saved.path), [], saved.frame_rate
        (self.width, self.height), self.length = saved.first.size, saved.first.index + saved.length

    def pictures(self) -> Generator[Picture, None, None]:
        raise TubeletError(f"{self.name}: holds no pictures; give its video with --source")


def source_of(saved: SavedRun, video: Source | None) -> Source:
    source = video or _NoVideo(saved)
    if source.live:
        raise TubeletError(f"{source.name}: a camera cannot be read again; give the video that was tracked")
    if saved.has_size and saved.first.size != (source.width, source.height):
        raise _another_video(saved, source, "its frames are not {}x{}".format(*saved.first.size))
    if saved.first.wall_time is not None:
        source.start_time = datetime.fromtimestamp(saved.first.wall_time - saved.first.time, saved.time_zone)
    return source


class Replay(Iterator[Frame]):
    """Stands in for a `Run`."""

    engine = detections = None

    def __init__(self, saved: SavedRun, source: Source, *, images: bool) -> None:
        self.source, self._stopped = source, False
        self._frames = self._select(saved)
        if images:
            if saved.first.index:  # the run began later than the video
                source.start = max(source.start, saved.first.time - 0.25 / source.frame_rate)
            self._frames = _with_pictures(self._frames, saved, source)

    def __next__(self) -> Frame:
        return next(self._frames)

    def summary(self) -> list[str]:
        return []

    def stop(self) -> None:
        self._stopped = True

    def close(self) -> None:
        self._frames.close()

    def _select(self, saved: SavedRun) -> Generator[Frame, None, None]:
        source, given = self.source, False
        # A header's length may be a little off.
        source.known_length = max(source.known_length, round((source.length or 0) - source.frame_rate))
        for frame in saved.frames((source.width, source.height)):
            source.known_length = max(source.known_length, frame.index + 1)
            if self._stopped or frame.time >= source.end:
                break
            if frame.time >= source.start:
                given = True
                yield frame
        if not (given or self._stopped):
            raise source.nothing_selected(frame.time)


def _with_pictures(frames: Iterator[Frame], saved: SavedRun, source: Source) -> Generator[Frame, None, None]:
    with contextlib.closing(read_ahead(source)) as pictures:
        numbered = ((source.first_index + count, picture) for count, picture in enumerate(pictures))
        for frame in frames:
            number, picture = next(((n, each) for n, each in numbered if n >= frame.index), (0, None))
            if picture is None:
                raise DamagedVideoError(f"{source.name}: ends before frame {frame.index} of {saved.path}")
            if number > frame.index or abs(picture.time - frame.time) > 0.5 / source.frame_rate:
                raise _another_video(saved, source, f"its frame {frame.index} is not at {frame.time:.3f} s")
            vars(frame)["_image"] = picture.pixels
            yield frame


def _another_video(saved: SavedRun, source: Source, cause: str) -> TubeletError:
    return TubeletError(
        f"{source.name}: {cause}; give the source of {saved.path}, and for images their --fps"
    )
