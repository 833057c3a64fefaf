"""Textured blocks that drift over a still background, with their true boxes."""

import numpy as np

from tubelet import Detections


class Scene:
    def __init__(self, seed=0, count=3, columns=3, side=36, cell=80, speed=1.0):
        """Each block sways within a cell of its own."""
        random = np.random.default_rng(seed)
        rows = -(-count // columns)
        self.side, self.speed, self.reach = side, speed, (cell - side) // 2 - 1
        self.background = random.integers(
            90, 130, (rows * cell // 8 + 1, columns * cell // 8 + 1, 3), np.uint8
        )
        self.background = self.background.repeat(8, 0).repeat(8, 1)[: rows * cell, : columns * cell]
        blocks = random.integers(0, 256, (count, 6, 6, 3), np.uint8)
        self.blocks = blocks.repeat(side // 6, 1).repeat(side // 6, 2)
        self.homes = np.stack(np.divmod(np.arange(count), columns)[::-1], 1) * cell + (cell - side) // 2
        self.phases = random.uniform(0, 6, (count, 2))

    def boxes(self, index):
        corners = self.homes + np.round(self.reach * np.sin(self.phases + index * self.speed / self.reach))
        return np.concatenate([corners, corners + self.side], 1).astype(np.float32)

    def image(self, index):
        image = self.background.copy()
        for (x0, y0, x1, y1), block in zip(self.boxes(index).astype(int), self.blocks, strict=True):
            image[y0:y1, x0:x1] = block
        image[0, 0, :2] = divmod(index % 65536, 256)
        return image

    def detections(self, index, scores=0.99, class_ids=0):
        count = len(self.blocks)
        return Detections(self.boxes(index), np.full(count, scores, np.float32), np.full(count, class_ids))

    def detect(self, image):
        """As a detector: each image carries its number."""
        return self.detections(int(image[0, 0, 0]) * 256 + int(image[0, 0, 1]))


NOTHING = Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))


def contents(frames):
    arrays = "ids", "boxes", "scores", "labels", "ended_ids", "detected"
    return [(f.index, f.time, f.keyframe, *(getattr(f, name).tolist() for name in arrays)) for f in frames]


def play(stream, scene, count, given=True):
    """Every frame of a run, at 25 a second."""
    pushes = (
        stream.push(scene.image(i), time=i / 25, detections=scene.detections(i) if given else None)
        for i in range(count)
    )
    return [frame for frames in pushes for frame in frames] + stream.flush()
