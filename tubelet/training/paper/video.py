"""A labelled sequence at the networks' scale, read in any order."""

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
    ids: Tensor  # (N,)
    boxes: Tensor  # (N, 4) corners, scaled pixels
    classes: Tensor  # (N,); -1 for a class that the networks lack


class Video:
    def __init__(self, sequence: Sequence, settings: PaperSettings, device: torch.device) -> None:
        self.sequence, self.length, self._device = sequence, sequence.length, device
        self._labels = settings.labels
        self.size = fitted_size(sequence.height, sequence.width, settings.short_side, settings.long_side)
        self.scale = np.array([self.size[1] / sequence.width, self.size[0] / sequence.height] * 2, np.float32)

    @property
    def extent(self) -> Tensor:
        return torch.tensor(self.size[::-1], dtype=torch.float32, device=self._device)

    def image(self, frame: int) -> Tensor:
        """(3, H, W) uint8, RGB."""
        source = self.sequence.source
        if source.suffix == ".mp4":
            return self._at(self._decoded, frame)
        path = self._at(_files(source), frame) if source.is_dir() else source
        try:
            with Image.open(path) as stored:
                return self._scaled(np.array(stored.convert("RGB")))
        except OSError:
            raise TubeletError(f"{path}: not an image that can be read; unpack the data set again") from None

    def truth(self, frame: int) -> Truth:
        rows = self.sequence.truth.on_frame(frame)
        classes = [self._labels.index(name) if name in self._labels else -1 for name in rows.labels.tolist()]
        columns = rows.ids, rows.boxes * self.scale, np.array(classes, np.int64)
        return Truth(*(torch.from_numpy(column).to(self._device) for column in columns))

    def paths(self, frames: range) -> tuple[Tensor, Tensor]:
        """The boxes (N, T, 4) of the first frame's objects, and where each is labelled (N, T)."""
        truths = [self.truth(frame) for frame in frames]
        same = [truths[0].ids[:, None] == truth.ids for truth in truths]
        boxes = [(which[..., None] * truth.boxes).sum(1) for which, truth in zip(same, truths, strict=True)]
        return torch.stack(boxes, 1), torch.stack([which.any(1) for which in same], 1)

    @cached_property
    def _decoded(self) -> list[Tensor]:
        """A video file cannot be read at random, so its frames are held."""
        return [self._scaled(picture.image) for picture in open_source(self.sequence.source).pictures()]

    def _scaled(self, image: np.ndarray) -> Tensor:
        planes = torch.from_numpy(image).permute(2, 0, 1)[None]
        return functional.interpolate(planes, self.size, mode="bilinear")[0]  # as `Resize` does

    def _at(self, items: list[Item], frame: int) -> Item:
        if frame >= len(items):
            raise TubeletError(
                f"{self.sequence.source}: has {len(items)} frames, but {self.length} are labelled; "
                "unpack it again"
            )
        return items[frame]


@lru_cache(maxsize=64)
def _files(folder: Path) -> list[Path]:
    return images_among(folder.iterdir())
