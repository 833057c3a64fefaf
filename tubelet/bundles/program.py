"""How stages are wired. Training, export and every back end share these definitions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

DType = Literal["uint8", "int64", "float32"]
PixelFormat = Literal["rgb", "bgr", "grey", "nv12"]

LONGEST_GAP = 100  # frames between keyframes while anything moves; clip mode keeps them all in memory
MAX_AGE = 3.0  # seconds for which a lost object can be found again, by default
MOST_POLYGONS, MOST_CORNERS = 32, 64  # of the regions to ignore


@dataclass(frozen=True)
class Axis:
    """The sizes that a named axis may take."""

    least: int
    usual: int
    most: int


@dataclass(frozen=True)
class TensorSpec:
    """A stage's input. The first axis is always "batch", one entry a stream."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Step:
    """One call of a stage: the names of the tensors it reads and writes, in the stage's order."""

    stage: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Program:
    """Steps that run with no decision by the host between them. A step may overwrite a name."""

    steps: tuple[Step, ...]
    outputs: tuple[str, ...]  # stay on the back end's device
    results: tuple[str, ...] = ()  # come back as NumPy arrays
    captured: bool = False  # its shapes repeat, so a GPU should replay it as a CUDA graph

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names that are read before any step writes them."""
        read: dict[str, None] = {}
        written: set[str] = set()
        for step in self.steps:
            read.update((name, None) for name in step.inputs if name not in written)
            written.update(step.outputs)
        return tuple(read)


def run_steps(
    steps: Sequence[Step], stages: Mapping[str, Callable[..., Any]], tensors: Mapping[str, Any]
) -> dict[str, Any]:
    """Call each stage in turn, and return every tensor by name. A stage returns a sequence of tensors."""
    named = dict(tensors)
    for step in steps:
        values = stages[step.stage](*[named[name] for name in step.inputs])
        named.update(zip(step.outputs, values, strict=True))
    return named
