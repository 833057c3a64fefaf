"""Seeded inputs for tracing a stage and for checking its graph."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tubelet.bundles.program import Axis
from tubelet.detectors.detr import DETR_R50
from tubelet.engine.samples import LARGEST, sample_picture, sample_tensor
from tubelet.models.pipeline import Stage
from tubelet.models.resize import Resize

STEP = 6  # NV12 needs a multiple of three rows and of two columns
PICTURE = (270, 480)  # enough for DETR to be sure of its objects


def tracing_sizes(stage: Stage, axes: Mapping[str, Axis]) -> dict[str, int]:
    """Above one and unlike each other where the axes allow, lest the tracer take that for a rule."""
    sizes = {}
    for i, name in enumerate(_axis_names(stage)):
        axis = axes[name]
        wanted = 2 if name == "batch" else (min(axis.usual, LARGEST) // STEP + 1 + i) * STEP
        sizes[name] = _within(axis, max(wanted, axis.least + i * STEP))
    return sizes


def checking_sizes(stage: Stage, axes: Mapping[str, Axis]) -> list[dict[str, int]]:
    """The least sizes, and others that were not traced."""
    traced = tracing_sizes(stage, axes)
    least = {name: max(axes[name].least, 1) for name in traced}
    more = {
        name: _within(axes[name], size + (1 if name == "batch" else STEP)) for name, size in traced.items()
    }
    return [least, more]


def sample_inputs(stage: Stage, sizes: Mapping[str, int]) -> tuple[Tensor, ...]:
    generator = torch.Generator().manual_seed(0)

    def draw(limit: int, shape: list[int]) -> NDArray[np.int64]:
        return torch.randint(limit, shape, generator=generator).numpy()

    return tuple(torch.from_numpy(sample_tensor(spec, sizes, draw)) for spec in stage.inputs)


def picture_inputs() -> tuple[Tensor]:
    """The sample picture as DETR takes it."""
    settings = DETR_R50.preprocessing
    resize = Resize("rgb", short=PICTURE[0], long=PICTURE[1], mean=settings.mean, std=settings.std)
    return (resize(torch.tensor(sample_picture())[None])[0],)


def _axis_names(stage: Stage) -> list[str]:
    return list(dict.fromkeys(size for spec in stage.inputs for size in spec.shape if isinstance(size, str)))


def _within(axis: Axis, size: int) -> int:
    return min(max(size, axis.least), axis.most)
