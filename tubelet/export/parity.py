"""Holds a stage's graph to its PyTorch module."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from tubelet.bundles.program import Axis
from tubelet.bundles.sessions import open_session
from tubelet.errors import TubeletError
from tubelet.export.samples import checking_sizes, sample_inputs
from tubelet.models.pipeline import Stage

TOLERANCE = 1e-3  # of each value in FP32, both absolute and relative
# On average, likewise. Noise holds 8 bits only loosely; benchmarks/detector_precision.py measures their AP.
MEAN_TOLERANCE = {"fp16": 0.005, "int8": 0.1, "uint8": 0.1}


class ParityError(TubeletError):
    """A graph does not compute what its module does."""


def check_graph(graph: Path, precision: str, stage: Stage, axes: Mapping[str, Axis]) -> None:
    session = open_session(graph)
    names = [each.name for each in session.get_inputs()]
    if names != [spec.name for spec in stage.inputs] or len(session.get_outputs()) != len(stage.outputs):
        raise ParityError(f"{graph.name}: its inputs or outputs are not its stage's; export it again")
    for sizes in checking_sizes(stage, axes):
        inputs = sample_inputs(stage, sizes)
        found = session.run(None, {name: tensor.numpy() for name, tensor in zip(names, inputs, strict=True)})
        with torch.no_grad():
            expected = stage.module.eval()(*inputs)
        for name, ours, theirs in zip(stage.outputs, found, expected, strict=True):
            if fault := _difference(ours, theirs.detach().numpy(), precision):
                raise ParityError(
                    f"{graph.name}: {name} differs from PyTorch's at sizes {sizes} ({fault}); "
                    "check that the weights are finite and that the module does not branch on sizes or values"
                )


def _difference(found: np.ndarray, expected: np.ndarray, precision: str) -> str | None:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"{found.dtype} {found.shape} for {expected.dtype} {expected.shape}"
    floats = expected.dtype.kind == "f"
    if precision == "fp32":
        tolerance = TOLERANCE * floats
        wrong = np.count_nonzero(~np.isclose(found, expected, tolerance, tolerance))
        return f"{wrong} of {found.size} values" if wrong else None
    if not floats:  # rounding may rightly tip a choice
        return None
    error, magnitude = np.abs(found - expected).mean(), np.abs(expected).mean()
    return None if error <= MEAN_TOLERANCE[precision] * (1 + magnitude) else f"by {error:.3g} on average"
