"""What a preset hands to export and to the `torch` back end."""

from dataclasses import dataclass

from torch import nn

from tubelet.bundles.manifest import Option
from tubelet.bundles.program import Axis, Program, TensorSpec


@dataclass(frozen=True)
class Stage:
    """A module whose `forward` takes `inputs` in order and returns a tuple in the order of `outputs`."""

    module: nn.Module
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[str, ...]
    heavy: bool = False  # worth running in FP16 inside; its inputs and outputs stay FP32
    rowwise: bool = False  # no row of the table reads another


@dataclass(frozen=True)
class Pipeline:
    """A preset's stages and their wiring."""

    stages: dict[str, Stage]
    programs: dict[str, Program]
    axes: dict[str, Axis]
    state: tuple[TensorSpec, ...]  # what a stream carries from frame to frame; zeros at first
    options: tuple[Option, ...] = ()
    context: int = 0
