"""Image files, read as the frames of a video."""

import re
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from tubelet.errors import TubeletError
from tubelet.media.source import MAX_SIDE, DamagedVideoError, Picture, Source, check_size

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")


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
        first = next(filter(None, map(read_image, files)), None)
        if first is None:
            raise TubeletError(f"{name}: no image that can be read; check that the files are whole")
        self.width, self.height = first.size
        self._read_so_far: list[Path] = []

    def frame_name(self, frame: int) -> str:
        return self._read_so_far[frame].name

    def pictures(self) -> Generator[Picture, None, None]:
        lost: list[Path] = []
        start = None
        self.resized, self._read_so_far = 0, []
        for index, path in enumerate(self.files):
            image = read_image(path)
            if image is None:
                lost.append(path)
                continue
            if image.size != (self.width, self.height):
                image = image.resize((self.width, self.height), Image.Resampling.BILINEAR)
                self.resized += 1
            start = index if start is None else start
            self._read_so_far.append(path)
            yield Picture(np.array(image), (index - start) / self.frame_rate, index)
        if lost:
            raise DamagedVideoError(
                f"{self.name}: {len(lost)} image(s) cannot be read, the first being {lost[0].name}; "
                f"kept {len(self.files) - len(lost)} frames"
            )


def read_image(path: Path | BinaryIO) -> Image.Image | None:
    """Upright RGB, or None if the file is damaged."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            check_size(path, *stored.size)
            image = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError:
        raise TubeletError(f"{path}: over the limit of {MAX_SIDE} pixels a side; scale it down") from None
    except (OSError, SyntaxError, ValueError):  # Pillow's decoders raise all three
        return None
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")
