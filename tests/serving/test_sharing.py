import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.serving.staged import PATIENCE, wait_for
from tubelet.engine.backends.base import Backend
from tubelet.serving.server.metrics import Metrics
from tubelet.serving.server.sharing import SharedBackend


class Gated(Backend):
    """A GPU on which "detect" waits to be let through."""

    name, precision, row_step = "cuda", "fp16", 32

    def __init__(self):
        self.gate, self.batches = threading.Event(), []

    def load(self, program):
        pass

    def run(self, program, requests):
        self.batches.append((program, [request["x"] for request in requests]))
        assert program != "detect" or self.gate.wait(PATIENCE)
        return [{"y": 12 // request["x"]} for request in requests]


def queue_up(values, name="cuda"):
    """Calls "detect" with each value on a thread of its own, while the first is still running."""
    gpu, metrics, answers = Gated(), Metrics(), []
    gpu.name = name
    shared = SharedBackend(gpu, metrics)
    with ThreadPoolExecutor(len(values)) as threads:
        for value in values:
            answers.append(threads.submit(shared.run, "detect", [{"x": value}]))
            wait_for(lambda: gpu.batches and len(shared._queues["detect"]) == len(answers))
        assert metrics.registry.get_sample_value("tubelet_queue_depth") == len(values) - 1
        assert shared.run("live", [{"x": 6}]) == [{"y": 2}]  # it does not wait for the detector
        gpu.gate.set()
    return [values for program, values in gpu.batches if program == "detect"], answers


def test_calls_that_wait_run_as_one_batch():
    batches, answers = queue_up([1, 2, 3, 4])
    assert batches == [[1], [2, 3, 4]]
    assert [answer.result() for answer in answers] == [[{"y": y}] for y in (12, 6, 4, 3)]


def test_the_cpu_answers_each_detection_as_it_is_done():
    assert queue_up([1, 2, 3], "cpu")[0] == [[1], [2], [3]]


def test_a_large_output_is_not_left_in_the_back_ends_own_memory(monkeypatch):
    arena = np.arange(1_000_000, dtype=np.float32)
    monkeypatch.setattr(Gated, "run", lambda *_: [{"features": arena[:600_000]}])
    (answer,) = SharedBackend(Gated(), Metrics()).run("clip", [{}])
    assert np.array_equal(answer["features"], arena[:600_000])
    assert not np.shares_memory(answer["features"], arena)


def test_a_call_that_fails_takes_no_other_of_its_batch_with_it():
    _, (_, before, bad, after) = queue_up([1, 2, 0, 4])
    assert (before.result(), after.result()) == ([{"y": 6}], [{"y": 3}])
    with pytest.raises(ZeroDivisionError):
        bad.result()
