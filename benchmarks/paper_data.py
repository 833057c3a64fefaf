"""The generated clips of the `paper` preset's benchmark. All seeds share them."""

from dataclasses import replace
from functools import cache

import numpy as np

from tubelet.training.clips import Format, make_clip
from tubelet.training.dataset import Dataset
from tubelet.training.paper.clips import degrade, followable, kind_names, moving_clip, only, write_clips
from tubelet.training.sources import gather

CLASSES = ("animal", "person", "vehicle")  # other generated figures are clutter
FORMAT = Format(128, 192, 16, (45, 95))  # rows enough for every object of a clip
FARTHEST = 0.5  # of its own side that an object moves in a window
LENGTH = 13  # three windows
MOVING = 1800
# By folder: the count of clips, their frames, and the seed of their backdrops and objects.
CLASSIFIED = {"stills": (1200, 1, 1), "tubelets": (320, LENGTH, 2), "test": (80, LENGTH, 3)}


def write(footage, work):
    @cache
    def real():
        return Dataset(gather([footage / "train", footage / "stills/train2017"], 0), 0)

    write_clips(work / "moving", MOVING, 0, lambda rng: moving_clip(rng, real()))
    for name, (count, length, seed) in CLASSIFIED.items():
        write_clips(work / name, count, seed, lambda rng, n=length, s=seed: classified(rng, backdrops(s), n))


@cache
def backdrops(seed):
    """They show no object that lacks a label. Given as videos, they get few figures, so all have a row."""
    return Dataset([replace(each, images=each.images * 2) for each in gather([], seed)], seed)


def classified(rng, dataset, length):
    """A clip with an object of a class drawn evenly, in which every object of a class can be followed."""
    wanted = rng.choice(CLASSES)
    while True:
        clip = make_clip(rng, dataset, FORMAT, max(length, 2))
        clip = only(clip, np.isin(kind_names(clip), CLASSES))
        if wanted in kind_names(clip) and followable(clip, FARTHEST).all():
            return degrade(rng, clip._replace(images=clip.images[:length], boxes=clip.boxes[:length]))
