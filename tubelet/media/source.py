"""What every source of frames gives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime, timezone, tzinfo
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError
from tubelet.frame import DecodedImage, as_array

MAX_SIDE = 8192
DEFAULT_FRAME_RATE = 30.0
DEFAULT_TIMEOUT = 10.0
SAME_TIME = 1e-6  # seconds


class DamagedVideoError(TubeletError):
    """Raised after the last good frame of a source that is cut short or damaged."""


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[np.uint8] | DecodedImage  # what a stream is given
    time: float  # seconds from the first frame
    index: int  # from 0; counts the images of a folder that could not be read, too
    wall_time: float | None = None  # of a camera's frame: when it was decoded, in seconds since the epoch
    dropped: int = 0  # a camera's frames that were left out just before this one
    gap: float = 0.0  # seconds for which a camera sent nothing just before this one

    @property
    def image(self) -> NDArray[np.uint8]:
        """(H, W, 3) RGB, contiguous."""
        return as_array(self.pixels)


class Source(ABC):
    """Frames as a player shows them, all of one size. The constructor has read the first one."""

    name: str
    files: list[Path]  # what is read, and so must not be written
    width: int
    height: int
    frame_rate: float  # nominal: times come from the frames
    length: int | None  # an estimate, for progress bars
    resized: int = 0  # frames so far that were scaled to the size of the first
    stretch: tuple[float, float] = 1, 1  # of the width and height, where the coded pixels are not square
    sound: tuple[Path, float] | None = None  # a file with its sound, and that file's clock at the first frame
    start: float = 0.0  # seconds; see `select`
    end: float = math.inf
    first_index: int = 0  # how many frames came before `start`, once the first picture is out
    first_time: float = 0.0  # that picture's
    defers: bool = False  # set it where few frames' pixels will be read; see `DecodedImage.unreferenced`
    known_length: int = 0  # how many frames it has been seen to have
    start_time: datetime | None = None  # what a clock showed at time 0
    live: bool = False  # a camera, which does not wait for its reader; the next four are only for it
    patience: float = 0.1  # seconds that a frame may wait before it is dropped for a newer one
    dropped: int = 0
    gaps: int = 0
    gap_seconds: float = 0.0

    @abstractmethod
    def pictures(self) -> Generator[Picture, None, None]:
        """Every good frame in order, then DamagedVideoError if anything was lost."""

    @property
    def time_zone(self) -> tzinfo | None:
        """That in which wall times are written; None if its frames have none."""
        return self.start_time.tzinfo if self.start_time else timezone.utc if self.live else None

    def select(self, start: float, end: float) -> None:
        """Give only the pictures from `start` to just before `end`, with the times and numbers they have."""
        if self.live:
            raise TubeletError(f"{self.name}: a camera has no part to choose; leave out --start and --end")
        if not 0 <= start < end:
            raise TubeletError(f"--end {end:g} is not after --start {start:g}")
        self.start, self.end = start - SAME_TIME, end - SAME_TIME

    def nothing_selected(self, last_time: float) -> TubeletError:
        cause = f"its last frame is at {last_time:.2f} s" if last_time < self.start else "give a later --end"
        return TubeletError(f"{self.name}: no frame from --start to --end; {cause}")

    def stop(self) -> None:  # noqa: B027 (other sources end by themselves)
        """End a wait for a camera or a pipe. Safe from a signal handler or any thread."""

    def frame_name(self, frame: int) -> str:
        """A file name for the frame with this number."""
        return f"{frame + 1:06d}.jpg"


def check_size(name: object, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise TubeletError(
            f"{name}: frames of {width}x{height} are over the limit of {MAX_SIDE} a side; scale them down"
        )
