"""Holds a stage's graph to its PyTorch module."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from tubelet.bundles.program import Axis
from tubelet.bundles.sessions import open_session
from tubelet.engine.backends.cpu import UNSATURATED, has_fast_int8
from tubelet.engine.comparison import Arrays, detections_difference, difference
from tubelet.errors import TubeletError
from tubelet.export.samples import checking_sizes, picture_inputs, sample_inputs
from tubelet.models.detr.network import Detr
from tubelet.models.pipeline import Stage


class ParityError(TubeletError):
    """A graph does not compute what its module does."""


def check_graph(graph: Path, precision: str, stage: Stage, axes: Mapping[str, Axis]) -> None:
    session = open_session(graph, settings=None if has_fast_int8() else UNSATURATED)
    names = [each.name for each in session.get_inputs()]
    if names != [spec.name for spec in stage.inputs] or len(session.get_outputs()) != len(stage.outputs):
        raise ParityError(f"{graph.name}: its inputs or outputs are not its stage's; export it again")

    @torch.no_grad()
    def both(inputs: Sequence[torch.Tensor]) -> tuple[Arrays, Arrays]:
        found = session.run(None, {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)})
        return found, [tensor.detach().numpy() for tensor in stage.module.eval()(*inputs)]

    for sizes in checking_sizes(stage, axes):
        for name, ours, theirs in zip(stage.outputs, *both(sample_inputs(stage, sizes)), strict=True):
            if fault := difference(ours, theirs, precision):
                raise ParityError(
                    f"{graph.name}: {name} differs from PyTorch's at sizes {sizes} ({fault}); "
                    "check that the weights are finite and that the module does not branch on sizes or values"
                )
    if isinstance(stage.module, Detr) and (fault := detections_difference(*both(picture_inputs()))):
        raise ParityError(f"{graph.name}: on the sample picture, {fault}; calibrate or export it again")
