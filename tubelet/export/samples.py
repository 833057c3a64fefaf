"""Seeded inputs for tracing a stage and for checking its graph."""

from collections.abc import Mapping

import torch
from torch import Tensor

from tubelet.bundles.program import Axis, TensorSpec
from tubelet.models.pipeline import Stage

STEP = 6  # NV12 needs a multiple of three rows and of two columns
GRAIN = 4096  # on this grid a sum is exact in any order, as sums of real counts and flags are
COLUMNS = 16
LARGEST = 192  # a longer axis would only make the checks slow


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
    return tuple(_sample(spec, sizes, generator) for spec in stage.inputs)


def _sample(spec: TensorSpec, sizes: Mapping[str, int], generator: torch.Generator) -> Tensor:
    shape = [sizes[size] if isinstance(size, str) else size for size in spec.shape]
    if spec.dtype == "uint8":
        return torch.randint(256, shape, generator=generator, dtype=torch.uint8)
    if spec.dtype == "int64":  # small enough to be a valid level, life stage or index
        return torch.randint(min([4, *shape[1:2]]), shape, generator=generator)
    values = torch.randint(GRAIN, shape, generator=generator) / GRAIN
    if shape[-1] == 4 and any(word in spec.name for word in ("box", "anchor")):
        return torch.cat([values[..., :2], values[..., :2] + values[..., 2:] + 0.1], -1) * 100
    if shape[-1] <= COLUMNS:  # a table may hold counts, flags and life stages
        whole = torch.randint(8, shape, generator=generator)
        return torch.where(whole < 4, whole, values)
    return values


def _axis_names(stage: Stage) -> list[str]:
    return list(dict.fromkeys(size for spec in stage.inputs for size in spec.shape if isinstance(size, str)))


def _within(axis: Axis, size: int) -> int:
    return min(max(size, axis.least), axis.most)
