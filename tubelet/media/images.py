"""Image files, read as the frames of a video."""

import re
import struct
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from tubelet.errors import TubeletError
from tubelet.media.source import MAX_SIDE, DamagedVideoError, Picture, Source, check_size

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")
DAMAGE = OSError, SyntaxError, ValueError, TypeError, IndexError, EOFError, struct.error  # as Pillow tells it
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def images_among(paths: Iterable[Path]) -> list[Path]:
    """Without stray and hidden files; 2.jpg before 10.jpg, whatever the case."""

    def order(path: Path) -> tuple[list[int | str], Path]:
        parts = re.split(r"(\d+)", str(path.with_suffix("")).casefold())
        return [int(part) if part.isdecimal() else part for part in parts], path

    images = [p for p in paths if p.suffix.lower() in SUFFIXES and p.name[0] != "." and not p.is_dir()]
    return sorted(images, key=order)


class ImageFiles(Source):
    def __init__(self, name: str, files: list[Path], frame_rate: float) -> None:
        self.name, self.files, self.frame_rate, self.length = name, files, frame_rate, len(files)
        refusals = []
        for index, path in enumerate(files):
            if isinstance(first := _read_frame(path), Image.Image):
                self._first, (self.width, self.height) = index, first.size
                break
            refusals.append(first)
        else:
            raise TubeletError(f"{name}: no image that can be read; {refusals[0]}")
        self._read_so_far: list[Path] = []

    def frame_name(self, frame: int) -> str:
        if self._read_so_far:
            return self._read_so_far[frame - self.first_index].name
        if self._first + frame >= len(self.files):
            raise TubeletError(f"{self.name}: has no frame {frame}; are the results from other images?")
        return self.files[self._first + frame].name

    def pictures(self) -> Generator[Picture, None, None]:
        lost: list[str] = []
        self.resized, self._read_so_far, self.known_length = 0, [], len(self.files) - self._first
        for index, path in enumerate(self.files):
            time = (index - self._first) / self.frame_rate
            if not self.start <= max(time, 0) < self.end:
                continue
            if isinstance(image := _read_frame(path), str):
                lost.append(image)
                self.known_length -= time > 0
                continue
            if image.size != (self.width, self.height):
                image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
                self.resized += 1
            if not self._read_so_far:
                self.first_index, self.first_time = index - self._first, time
            self._read_so_far.append(path)
            yield Picture(np.array(image), time, index)
        if lost:
            raise DamagedVideoError(
                f"{self.name}: {len(lost)} image(s) cannot be read, the first being {lost[0]}; "
                f"kept {len(self._read_so_far)} frames"
            )
        if not self._read_so_far:
            raise self.nothing_selected(time)


def read_image(path: Path | BinaryIO) -> Image.Image | None:
    """Upright RGB, or None if the file is damaged."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            check_size(path, *stored.size)
            stored.load()
            turn = _turn(stored)
            image = stored if turn is None else stored.transpose(turn)
            if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGB")
    except Image.DecompressionBombError:
        raise TubeletError(f"{path}: over the limit of {MAX_SIDE} pixels a side; scale it down") from None
    except DAMAGE:
        return None


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Not `ImageOps.exif_transpose`, which writes all tags back, and fails on any of an unusual type."""
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except DAMAGE:
        return None


def _read_frame(path: Path) -> Image.Image | str:
    """The image, or its name and why it is left out."""
    try:
        return read_image(path) or f"{path.name}, which is damaged"
    except TubeletError:
        return f"{path.name}, which is over the limit of {MAX_SIDE} pixels a side"
