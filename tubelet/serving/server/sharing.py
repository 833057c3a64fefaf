"""Makes batches of the calls that streams on different threads make to one back end."""

import itertools
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tubelet.engine.backends.base import Backend
from tubelet.serving.server.metrics import Metrics

LARGEST_BATCH = 16
LARGE_TENSOR = 500_000  # bytes


@dataclass
class _Call:
    requests: Sequence[Mapping[str, Any]]
    since: float = field(default_factory=time.perf_counter)
    woken: threading.Event = field(default_factory=threading.Event)
    outcome: list[dict[str, Any]] | Exception | None = None


class SharedBackend(Backend):
    """Each program has a queue. The caller at its head runs all the calls that wait behind it too.

    So nobody waits for a batch to fill, a stalled stream holds nobody up, and frames between keyframes do not
    queue behind other streams' detections.
    """

    def __init__(self, backend: Backend, metrics: Metrics) -> None:
        self.name, self.precision, self.row_step = backend.name, backend.precision, backend.row_step
        self._backend, self._metrics = backend, metrics
        self._queues: dict[str, deque[_Call]] = defaultdict(deque)
        self._lock = threading.Lock()

    def load(self, program: str) -> None:
        self._backend.load(program)

    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        call = _Call(requests)
        self._metrics.queue_depth.inc()
        with self._lock:
            queue = self._queues[program]
            queue.append(call)
            if len(queue) == 1:
                call.woken.set()
        call.woken.wait()
        if call.outcome is None:
            self._lead(program, queue)
        if isinstance(call.outcome, Exception):
            raise call.outcome
        assert call.outcome is not None
        return call.outcome

    def _lead(self, program: str, queue: deque[_Call]) -> None:
        # The CPU detects in one frame at a time, so in a batch the first would only wait for the last.
        largest = 1 if self.name == "cpu" and program.startswith("detect") else LARGEST_BATCH
        with self._lock:
            batch = list(itertools.islice(queue, largest))
        metrics, began = self._metrics, time.perf_counter()
        metrics.queue_depth.dec(len(batch))
        metrics.batches.observe(len(batch))
        for call in batch:
            metrics.waits.labels(program).observe(began - call.since)
        self._answer(program, batch)
        metrics.stages.labels(program).observe(time.perf_counter() - began)
        with self._lock:
            for _ in batch:
                queue.popleft().woken.set()
            if queue:
                queue[0].woken.set()

    def _answer(self, program: str, batch: list[_Call]) -> None:
        try:
            answers = iter(self._backend.run(program, [each for call in batch for each in call.requests]))
            for call in batch:
                call.outcome = [_owned(next(answers)) for _ in call.requests]
        except Exception as error:
            if len(batch) == 1:
                batch[0].outcome = error
                return
            for call in batch:  # only the stream that caused it must fail
                self._answer(program, [call])


def _owned(answer: dict[str, Any]) -> dict[str, Any]:
    """ONNX Runtime's outputs lie in its arena, which would keep for good all that streams once held."""
    return {
        name: value.copy() if isinstance(value, np.ndarray) and value.nbytes > LARGE_TENSOR else value
        for name, value in answer.items()
    }
