"""The `torch` back end on a CPU: the training modules as they are, and so the reference for all others."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from tubelet.bundles.program import run_steps
from tubelet.engine.backends.base import Backend, Precision
from tubelet.engine.backends.modules import loaded
from tubelet.engine.backends.precision import choose_precision
from tubelet.errors import TubeletError
from tubelet.models.pipeline import Pipeline


class TorchBackend(Backend):
    """`modules.pipeline_of` gives a bundle's pipeline. For a GPU there is `torch_cuda.TorchCudaBackend`."""

    name = "torch"
    row_step = 4

    def __init__(self, pipeline: Pipeline, precision: Precision = "auto", threads: int | None = None) -> None:
        """threads: sets PyTorch's count, which the whole process shares; None leaves it."""
        self.precision = choose_precision(precision, ("fp32",), "the torch back end on a CPU")
        if threads is not None:
            if threads < 1:
                raise TubeletError(f"threads: {threads} is too few; choose 1 or more")
            torch.set_num_threads(threads)
        self._pipeline = pipeline
        self._stages: dict[str, nn.Module] = {}
        self._loading = threading.Lock()

    def load(self, program: str) -> None:
        with self._loading:
            for step in self._pipeline.programs[program].steps:
                if step.stage not in self._stages:
                    self._stages[step.stage] = loaded(self._pipeline.stages[step.stage].module)

    @torch.inference_mode()
    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Requests run in turn, so that a stream's answer never depends on its company."""
        self.load(program)
        wiring = self._pipeline.programs[program]
        answers = []
        for request in requests:
            tensors = {name: _tensor(request[name]) for name in wiring.inputs}
            if "image" in tensors:
                tensors["image"] = tensors["image"][None]
            tensors = run_steps(wiring.steps, self._stages, tensors)
            answers.append({name: tensors[name].numpy() for name in wiring.outputs + wiring.results})
        return answers


def _tensor(value: Any) -> torch.Tensor:
    return torch.from_numpy(np.require(value, requirements=["C", "W"]))
