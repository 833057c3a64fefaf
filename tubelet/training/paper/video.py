"""A labelled sequence at the networks' scale, read in any order."""

from collections.abc import Sequence as Items
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from tubelet.bundles.sizing import fitted_size
from tubelet.errors import TubeletError
from tubelet.media.images import images_among
from tubelet.media.mot import Sequence
from tubelet.media.reader import open_source
from tubelet.models.paper.settings import PaperSettings

Item = TypeVar("Item")


class Truth(NamedTuple):
    """The objects of some frames."""

    boxes: Tensor  # (N, T, 4) corners, scaled pixels; zeros where there is no label
    labelled: Tensor  # (N, T)
    classes: Tensor  # (N,); -1 for a class that the networks lack


class Video:
    def __init__(
        self, sequence: Sequence, settings: PaperSettings, device: torch.device, *, generated: bool = False
    ) -> None:
        """generated: such a clip was made at the size that it should be seen at."""
        self.sequence, self.length, self.generated = sequence, sequence.length, generated
        self.source, self._labels = sequence.source.resolve(), settings.labels
        size = sequence.height, sequence.width
        self.size = size if generated else fitted_size(*size, settings.short_side, settings.long_side)
        self.scale = np.array([self.size[1] / sequence.width, self.size[0] / sequence.height] * 2, np.float32)
        self.extent = torch.tensor(self.size[::-1], dtype=torch.float32, device=device)

    def image(self, frame: int) -> Tensor:
        """(3, H, W) uint8, RGB."""
        if self.source.suffix == ".mp4":
            return self._at(self._decoded, frame)
        path = self._at(_files(self.source), frame) if self.source.is_dir() else self.source
        try:
            with Image.open(path) as stored:
                return self._scaled(np.array(stored.convert("RGB")))
        except OSError:
            raise TubeletError(f"{path}: not an image that can be read; unpack the data set again") from None

    def truth(self, frames: Items[int]) -> Truth:
        truth = self.sequence.truth
        first, end = (np.searchsorted(truth.frames, frames, side) for side in ("left", "right"))
        rows, times = np.concatenate(list(map(np.arange, first, end))), np.arange(len(frames))
        _, examples, objects = np.unique(truth.ids[rows], return_index=True, return_inverse=True)
        boxes = np.zeros((len(examples), len(frames), 4), np.float32)
        boxes[objects, times.repeat(end - first)] = truth.boxes[rows] * self.scale
        names = truth.labels[rows[examples]].tolist()
        classes = np.array([self._labels.index(n) if n in self._labels else -1 for n in names], np.int64)
        columns = boxes, boxes.any(-1), classes
        return Truth(*(torch.from_numpy(column).to(self.extent.device) for column in columns))

    @cached_property
    def _decoded(self) -> list[Tensor]:
        """A video file cannot be read at random, so its frames are held."""
        return [self._scaled(picture.image) for picture in open_source(self.source).pictures()]

    def _scaled(self, image: np.ndarray) -> Tensor:
        planes = torch.from_numpy(image).permute(2, 0, 1)[None]
        return functional.interpolate(planes, self.size, mode="bilinear")[0]  # as `Resize` does

    def _at(self, items: list[Item], frame: int) -> Item:
        if frame >= len(items):
            raise TubeletError(
                f"{self.source}: has {len(items)} frames, but {self.length} are labelled; unpack it again"
            )
        return items[frame]


@lru_cache(maxsize=64)
def _files(folder: Path) -> list[Path]:
    return images_among(folder.iterdir())
