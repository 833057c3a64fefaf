"""Textured blocks that drift over a still background, with their true boxes."""

import numpy as np
import pytest
from PIL import Image

from tubelet import Detections

MODES = pytest.mark.parametrize("mode", ["clip", "live"])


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


class Street:
    """A textured ground, on which objects are put by name. Each name has a look of its own."""

    def __init__(self, seed=0, size=(240, 360), side=36):
        self.random, self.side, self.looks = np.random.default_rng(seed), side, {}
        coarse = self.random.integers(60, 190, (24, 24 * size[1] // size[0], 3), np.uint8)
        self.ground = np.array(Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BICUBIC))

    def shot(self, things, view=None):
        """things: x, y and perhaps a score, by name; view: the left and width of the part to return."""
        image, boxes, scores = self.ground.copy(), [], []
        left, width = view or (0, image.shape[1])
        for name, (x, y, *score) in things.items():
            if name not in self.looks:
                look = self.random.integers(0, 256, (6, 6, 3), np.uint8)
                self.looks[name] = look.repeat(self.side // 6, 0).repeat(self.side // 6, 1)
            x0, x1 = max(x, left), min(x + self.side, left + width)
            if x1 > x0:
                image[y : y + self.side, x0:x1] = self.looks[name][:, x0 - x : x1 - x]
            if x1 - x0 >= 0.3 * self.side and score != [0]:
                boxes.append([x0 - left, y, x1 - left, y + self.side])
                scores += score or [0.9]
        found = Detections(np.reshape(boxes, (-1, 4)), np.array(scores), np.zeros(len(scores), np.int64))
        return image[:, left : left + width].copy(), found


def run(stream, shots, rate=25):
    """shots: an image and its detections for each frame."""
    out = [stream.push(image, time=i / rate, detections=found) for i, (image, found) in enumerate(shots)]
    return [frame for frames in out for frame in frames] + stream.flush()


def all_ids(frames):
    return {int(each) for frame in frames for each in frame.ids}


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
