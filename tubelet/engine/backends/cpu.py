"""The `cpu` back end: every stage is an ONNX graph on ONNX Runtime."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import StageSpec
from tubelet.bundles.program import run_steps
from tubelet.bundles.sessions import open_session, usable_cores
from tubelet.engine.backends.base import Backend, Precision
from tubelet.engine.backends.splitting import Plan, Stretch, plan
from tubelet.engine.backends.thread_pool import ThreadPool
from tubelet.engine.work import Tensors
from tubelet.errors import TubeletError

CPU_INFO = Path("/proc/cpuinfo")
UNSATURATED = {"session.x64quantprecision": "1"}  # slower 8-bit kernels, which x86 needs without VNNI
FEWEST_ROWS = 16  # of a piece of a table; a smaller one is not worth waking a thread for


@cache
def has_fast_int8() -> bool:
    """Whether the processor has VNNI or Arm's dot product. Only Linux tells."""
    flags = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    return bool(re.search(r"\b(avx512_vnni|avx_vnni|asimddp)\b", flags))


def int8_settings(stage: StageSpec) -> Mapping[str, str] | None:
    """What a session needs for the stage's "uint8" graph to be right on this processor."""
    return UNSATURATED if stage.saturates and not has_fast_int8() else None


class CpuBackend(Backend):
    name = "cpu"
    row_step = 4

    def __init__(self, bundle: Bundle, precision: Precision = "auto", threads: int | None = None) -> None:
        """threads: None takes every core that this process may use."""
        quantised = [stage for stage in bundle.manifest.stages.values() if "uint8" in stage.graphs]
        if precision == "auto":
            precision = "int8" if quantised and not any(map(int8_settings, quantised)) else "fp32"
        if precision not in ("fp32", "int8"):
            raise TubeletError(
                f"precision {precision}: the cpu back end runs fp32 or int8; choose one of them"
            )
        if precision == "int8" and not quantised:
            raise TubeletError(f"{bundle.folder}: holds no int8 graph; choose fp32, or export it with int8")
        if threads is not None and threads < 1:
            raise TubeletError(f"threads: {threads} is too few; choose 1 or more")
        self.precision = precision
        self._bundle, self.threads = bundle, threads or usable_cores()
        self._pool = ThreadPool(self.threads)
        self._stages: dict[str, Callable[..., Any]] = {}
        self._ahead: dict[str, Callable[..., Any]] = {}  # the stages of `look`, on half the threads
        self._plans: dict[str, Plan] = {}  # of the programs that are loaded
        self._loading = threading.Lock()
        self._timer: Callable[..., Any] | None = None

    def time_stages(self, timer: Callable[..., Any]) -> None:
        """From now on, call each stage as `timer(name, stage, *tensors)`. Only before any stream is made."""
        self._timer, self._stages, self._ahead, self._plans = timer, {}, {}, {}

    def load(self, program: str) -> None:
        manifest = self._bundle.manifest
        with self._loading:
            for step in manifest.programs[program].steps:
                if step.stage not in self._stages:
                    self._stages[step.stage] = self._open(step.stage, self.threads)
            self._plans[program] = plan(manifest, program)

    def look(self, program: str, frame: Mapping[str, Any]) -> Tensors | None:
        if self.threads == 1:
            return None
        wiring = self._plan(program)
        if missing := {step.stage for step in wiring.early} - self._ahead.keys():
            with self._loading:
                for name in missing - self._ahead.keys():
                    self._ahead[name] = self._open(name, self.threads // 2)
        return self._early(wiring, self._ahead, frame)

    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[Tensors]:
        """Requests are not batched, which would take more memory and no less time."""
        wiring = self._plan(program)
        answer = partial(self._answer, wiring, self.threads // max(len(requests), 1))
        return self._pool.map(answer, requests) if wiring.light else [answer(each) for each in requests]

    def _plan(self, program: str) -> Plan:
        if program not in self._plans:
            self.load(program)
        return self._plans[program]

    @staticmethod
    def _early(wiring: Plan, stages: Mapping[str, Callable[..., Any]], tensors: Mapping[str, Any]) -> Tensors:
        if "image" in tensors:
            tensors = {**tensors, "image": np.asarray(tensors["image"])[None]}
        return run_steps(wiring.early, stages, tensors)

    def _answer(self, wiring: Plan, threads: int, request: Mapping[str, Any]) -> Tensors:
        tensors = {name: request[name] for name in wiring.inputs}
        if wiring.early:
            tensors |= request.get("look") or self._early(wiring, self._stages, tensors)
        for stretch in wiring.late:
            rows = tensors[stretch.by_row[0]].shape[1] if stretch.by_row else 0
            if (count := min(threads, rows // FEWEST_ROWS)) > 1:
                tensors |= self._in_pieces(stretch, tensors, rows, count)
            else:
                tensors = run_steps(stretch.steps, self._stages, tensors)
        return {name: tensors[name] for name in wiring.answers}

    def _in_pieces(self, stretch: Stretch, tensors: Tensors, rows: int, count: int) -> Tensors:
        def piece(i: int) -> list[Any]:
            own = slice(rows * i // count, rows * (i + 1) // count)
            cut = {name: tensors[name][:, own] for name in stretch.by_row}
            done = run_steps(stretch.steps, self._stages, tensors | cut)
            return [done[name] for name in stretch.kept]

        columns = zip(*self._pool.map(piece, range(count)), strict=True)
        return {name: np.concatenate(parts, 1) for name, parts in zip(stretch.kept, columns, strict=True)}

    def _open(self, name: str, threads: int) -> Callable[..., Any]:
        stage = self._bundle.manifest.stages[name]
        graph = self._bundle.graph(name, "uint8" if self.precision == "int8" else "fp32")
        # Waking threads costs a small stage more than they save. ONNX Runtime's global pool is no way out:
        # once made, it refuses every ordinary session of the host program.
        large = stage.heavy or (stage.kernel and stage.kernel.kind == "resize")
        session = open_session(graph, threads=threads if large else 1, settings=int8_settings(stage))
        inputs = [each.name for each in session.get_inputs()]
        outputs = [each.name for each in session.get_outputs()]

        def run(*tensors: Any) -> Any:
            return session.run(outputs, dict(zip(inputs, tensors, strict=True)))

        return partial(self._timer, name, run) if self._timer else run
