"""A back end that times another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tubelet.bench.stopwatch import Stopwatch
from tubelet.bundles.manifest import Manifest
from tubelet.engine.backends.base import Backend
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.engine.planes import frame_inputs


class TimedBackend(Backend):
    """Times each stage of the `cpu` back end, and each program of the others, which run them whole."""

    def __init__(self, inner: Backend) -> None:
        self.name, self.precision, self.row_step = inner.name, inner.precision, inner.row_step
        self.stopwatch = Stopwatch()
        self._inner = inner
        # With a manifest here, where detections are given its detector runs on `image` too, for its cost.
        self.charged: Manifest | None = None
        self.image: Any = None
        if isinstance(inner, CpuBackend):
            inner.time_stages(self._timed)

    def load(self, program: str) -> None:
        self._inner.load(program)

    def look(self, program: str, frame: Mapping[str, Any]) -> dict[str, Any] | None:
        return self._inner.look(program, frame)

    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        if self.charged and program == "select":
            detect, frame = frame_inputs(self.charged, "detect", self.image, "rgb")
            self.run(detect, [{**request, **frame} for request in requests])
        if isinstance(self._inner, CpuBackend):
            return self._inner.run(program, requests)
        answers: list[dict[str, Any]] = self._timed(program, self._inner.run, program, requests)
        return answers

    def _timed(self, part: str, work: Callable[..., Any], *inputs: Any) -> Any:
        return self.stopwatch.run(part, work, *inputs)
