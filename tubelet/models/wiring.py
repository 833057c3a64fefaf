"""Wires stages by name. A manifest lists tensors in order, but no one writes that order by hand."""

import inspect
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from tubelet.bundles.program import Step


class NamedStage(nn.Module):
    """A stage whose `forward` ends in `return self.named(...)`."""

    outputs: ClassVar[tuple[str, ...]]

    def named(self, **tensors: Tensor) -> tuple[Tensor, ...]:
        if tensors.keys() != set(self.outputs):
            raise ValueError(f"{type(self).__name__} gives {self.outputs}, not {tuple(tensors)}")
        return tuple(tensors[name] for name in self.outputs)


def wire(stage: str, kind: type[nn.Module], gives: Sequence[str] = (), /, **renamed: str) -> Step:
    """A step that reads the tensors named as the parameters of `kind.forward`, and writes `kind.outputs`.

    gives: what it writes instead; renamed: the tensor for a parameter or output of another name.
    """
    inputs = list(inspect.signature(kind.forward).parameters)[1:]
    outputs = () if gives else vars(kind)["outputs"]
    if unknown := renamed.keys() - {*inputs, *outputs}:
        raise ValueError(f"{kind.__name__} has no {', '.join(sorted(unknown))}")
    reads, writes = (tuple(renamed.get(name, name) for name in names) for names in (inputs, outputs))
    return Step(stage, reads, tuple(gives) or writes)
