"""The `cpu` back end: every stage is an ONNX graph on ONNX Runtime."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.engine.backends.base import Backend, Precision
from tubelet.engine.backends.sessions import open_session, usable_cores
from tubelet.engine.bundle import Bundle
from tubelet.errors import TubeletError
from tubelet.program import run_steps

CPU_INFO = Path("/proc/cpuinfo")
UNSATURATED = {"session.x64quantprecision": "1"}  # slower 8-bit kernels, which x86 needs without VNNI


@cache
def has_fast_int8() -> bool:
    """Whether the processor has VNNI or Arm's dot product. Only Linux tells."""
    flags = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    return bool(re.search(r"\b(avx512_vnni|avx_vnni|asimddp)\b", flags))


class CpuBackend(Backend):
    name = "cpu"
    row_step = 4

    def __init__(self, bundle: Bundle, precision: Precision = "auto", threads: int | None = None) -> None:
        """threads: for the dense stages; None takes every core that this process may use."""
        quantised = any("uint8" in stage.graphs for stage in bundle.manifest.stages.values())
        if precision == "auto":
            precision = "int8" if quantised and has_fast_int8() else "fp32"
        if precision not in ("fp32", "int8"):
            raise TubeletError(
                f"precision {precision}: the cpu back end runs fp32 or int8; choose one of them"
            )
        if precision == "int8" and not quantised:
            raise TubeletError(f"{bundle.folder}: holds no int8 graph; choose fp32, or export it with int8")
        if threads is not None and threads < 1:
            raise TubeletError(f"threads: {threads} is too few; choose 1 or more")
        self.precision = precision
        self._bundle, self._threads = bundle, threads or usable_cores()
        self._stages: dict[str, Callable[..., Any]] = {}
        self._inputs: dict[str, tuple[str, ...]] = {}  # of the programs that are loaded
        self._loading = threading.Lock()

    def load(self, program: str) -> None:
        wiring = self._bundle.manifest.programs[program]
        with self._loading:
            for step in wiring.steps:
                if step.stage not in self._stages:
                    self._stages[step.stage] = self._open(step.stage)
            self._inputs[program] = wiring.inputs

    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Requests run in turn: a batch would take more memory and no less time."""
        if program not in self._inputs:
            self.load(program)
        wiring = self._bundle.manifest.programs[program]
        answers = []
        for request in requests:
            tensors = {name: request[name] for name in self._inputs[program]}
            if "image" in tensors:
                tensors["image"] = np.asarray(tensors["image"])[None]
            tensors = run_steps(wiring.steps, self._stages, tensors)
            answers.append({name: tensors[name] for name in wiring.outputs + wiring.results})
        return answers

    def _open(self, name: str) -> Callable[..., Any]:
        stage = self._bundle.manifest.stages[name]
        graph = self._bundle.graph(name, "uint8" if self.precision == "int8" else "fp32")
        # Waking threads costs a small stage more than they save. ONNX Runtime's global pool is no way out:
        # once made, it refuses every ordinary session of the host program.
        threads = self._threads if stage.heavy else 1
        session = open_session(graph, threads=threads, settings=None if has_fast_int8() else UNSATURATED)
        inputs = [each.name for each in session.get_inputs()]
        outputs = [each.name for each in session.get_outputs()]
        return lambda *tensors: session.run(outputs, dict(zip(inputs, tensors, strict=True)))
