"""A back end that times another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tubelet.bench.stopwatch import Stopwatch
from tubelet.engine.backends.base import Backend
from tubelet.engine.backends.cpu import CpuBackend


class TimedBackend(Backend):
    """Times each stage of the `cpu` back end, and each program of the others, which run them whole."""

    def __init__(self, inner: Backend, also_detect: bool = False) -> None:
        """also_detect: where a keyframe's detections are given, run the detector too, for its cost."""
        self.name, self.precision, self.row_step = inner.name, inner.precision, inner.row_step
        self.stopwatch = Stopwatch()
        self._inner, self._also_detect = inner, also_detect
        if isinstance(inner, CpuBackend):
            inner.time_stages(self._timed)

    def load(self, program: str) -> None:
        self._inner.load(program)

    def look(self, program: str, image: Any) -> dict[str, Any] | None:
        return self._inner.look(program, image)

    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        if self._also_detect and program == "select":
            self.run("detect.rgb", requests)
        if isinstance(self._inner, CpuBackend):
            return self._inner.run(program, requests)
        answers: list[dict[str, Any]] = self._timed(program, self._inner.run, program, requests)
        return answers

    def _timed(self, part: str, work: Callable[..., Any], *inputs: Any) -> Any:
        return self.stopwatch.run(part, work, *inputs)
