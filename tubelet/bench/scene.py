"""A generated video with a known number of objects."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tubelet.frame import Detections

RATE = 30
TEXELS = 6  # along a block's side


@dataclass(frozen=True)
class Scene:
    """Textured blocks on a still background. Each circles within a cell of its own."""

    width: int
    height: int
    objects: int

    def boxes(self, index: int) -> NDArray[np.float32]:
        """(objects, 4) corners, whole pixels."""
        columns = max(4, math.ceil((self.objects * self.width / self.height) ** 0.5))
        cell = np.array([self.width / columns, self.height / max(3, math.ceil(self.objects / columns))])
        numbers = np.arange(self.objects)
        angles = numbers + index / 10
        homes = np.stack([numbers % columns, numbers // columns], 1)
        corners = np.floor((homes + 0.2 + 0.15 * np.stack([np.cos(angles), np.sin(angles)], 1)) * cell)
        return np.hstack([corners, corners + np.maximum(np.floor(0.6 * cell), 1)]).astype(np.float32)

    def detections(self, index: int) -> Detections:
        return Detections(
            self.boxes(index), np.ones(self.objects, np.float32), np.zeros(self.objects, np.int64)
        )

    def images(self, frames: int) -> Iterator[NDArray[np.uint8]]:
        random = np.random.default_rng(0)
        background = _enlarged(random.integers(90, 140, (27, 48, 3), np.uint8), self.width, self.height)
        x0, y0, x1, y1 = self.boxes(0)[0].astype(int)
        textures = random.integers(0, 256, (self.objects, TEXELS, TEXELS, 3), np.uint8)
        blocks = [_enlarged(texture, x1 - x0, y1 - y0) for texture in textures]
        for index in range(frames):
            image = background.copy()
            for (x0, y0, x1, y1), block in zip(self.boxes(index).astype(int), blocks, strict=True):
                image[y0:y1, x0:x1] = block
            yield image

    def write(self, path: Path, frames: int) -> None:
        """As H.264."""
        import av

        with av.open(f"file:{path}", "w") as container:
            stream = container.add_stream("libx264", RATE, {"preset": "ultrafast"})
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.width, stream.codec_context.height = self.width, self.height
            for image in self.images(frames):
                container.mux(stream.encode(av.VideoFrame.from_numpy_buffer(image, "rgb24")))
            container.mux(stream.encode())


def _enlarged(texture: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    rows, columns = texture.shape[:2]
    return texture[np.arange(height) * rows // height][:, np.arange(width) * columns // width].copy()
