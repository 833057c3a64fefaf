"""A small pipeline that uses every kernel of the `fast` preset, and keeps state between frames."""

import numpy as np
import torch
from torch import nn

from tests.kernels.cases import NORMALISATION
from tubelet.bundles.program import Axis, Program, Step, TensorSpec
from tubelet.models.boxes import Decode
from tubelet.models.nms import Nms
from tubelet.models.pipeline import Pipeline, Stage
from tubelet.models.pooling import BilinearPool
from tubelet.models.resize import Resize


class Trunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 4, 4)

    def forward(self, pixels):
        return (self.conv(pixels.to(self.conv.weight.dtype)).float().flatten(2).transpose(1, 2),)


class Place(nn.Module):
    def forward(self, boxes, ages):
        return boxes[:, :, None], ages * 0, boxes[:, 0, :2] * 0 + 32


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4 * 8, 5)

    def forward(self, patches, ages):
        y = self.layer(patches.flatten(3))
        return y[..., :4], y[:, :, 0, 4].sigmoid(), ages + 1


def pipeline():
    torch.manual_seed(0)

    def stage(module, outputs, heavy=False, **inputs):
        types = {"image": "uint8", "ages": "int64", "level": "int64"}
        specs = [
            TensorSpec(name, types.get(name, "float32"), ("batch", *shape)) for name, shape in inputs.items()
        ]
        return Stage(module, tuple(specs), tuple(outputs.split()), heavy)

    rows, boxes, image = ("rows",), ("rows", 4), ("height", "width", 3)
    placed = ("rows", 1, 4)
    stages = {
        "resize": stage(Resize("rgb", size=(32, 32), **NORMALISATION), "pixels", image=image),
        "fit": stage(Resize("rgb", short=8, long=20, **NORMALISATION), "pixels", image=image),
        "trunk": stage(Trunk(), "features", heavy=True, pixels=(3, 32, 32)),
        "place": stage(Place(), "placed level extent", boxes=boxes, ages=rows),
        "pool": stage(
            BilinearPool([[8, 8, 4]], 2, 1.0), "patches", features=(64, 8), placed=placed, level=rows
        ),
        "head": stage(Head(), "movements scores ages", patches=("rows", 1, 4, 8), ages=rows),
        "decode": stage(
            Decode([[0.0] * 4], [[0.1] * 4]), "all boxes", boxes=boxes, movements=placed, extent=(2,)
        ),
        "nms": stage(Nms(1.0), "scores", boxes=boxes, scores=rows, level=rows),
    }

    def steps(names):
        return tuple(
            Step(n, tuple(spec.name for spec in stages[n].inputs), stages[n].outputs) for n in names.split()
        )

    follow = steps("resize trunk place pool head decode nms")
    programs = {
        "follow": Program(follow, ("boxes", "ages", "features"), ("all", "scores"), captured=True),
        "follow_plainly": Program(follow, ("boxes", "ages", "features"), ("all", "scores")),
        "look": Program(steps("resize trunk"), ("features",), captured=True),
        "sample": Program(steps("place pool"), (), ("patches",), captured=True),
        "fit": Program(steps("fit"), (), ("pixels",), captured=True),
    }
    axes = {
        "batch": Axis(1, 2, 6),
        "rows": Axis(1, 4, 64),
        "height": Axis(2, 48, 512),
        "width": Axis(2, 64, 512),
    }
    return Pipeline(stages, programs, axes, ())


def frame(seed, height=48, width=64):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def request(seed, rows=4, **sizes):
    corner = np.random.default_rng(seed).random((1, rows, 2), np.float32) * 20
    boxes = np.concatenate([corner, corner + 10], -1)
    return {"image": frame(seed, **sizes), "boxes": boxes, "ages": np.full((1, rows), seed, np.int64)}
