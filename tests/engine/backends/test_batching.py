"""Stacking, capture and state, against the plain modules: on an emulated GPU, and on a real one."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from tests.engine.backends import toy
from tests.engine.backends.emulated import EmulatedBackend
from tests.engine.backends.recording import on_host
from tubelet.engine.backends import batching
from tubelet.engine.backends.torch import TorchBackend
from tubelet.engine.backends.torch_cuda import TorchCudaBackend
from tubelet.errors import TubeletError


@pytest.fixture(
    params=["emulated", *[pytest.param(name, marks=pytest.mark.gpu) for name in ("fp32", "fp16")]]
)
def backend(request):
    if request.param == "emulated":
        return EmulatedBackend(toy.pipeline())
    return TorchCudaBackend(toy.pipeline(), request.param)


@pytest.fixture
def reference():
    return TorchBackend(toy.pipeline())


def assert_same(backend, answers, expected):
    for answer, wanted in zip(answers, expected, strict=True):
        assert answer.keys() == wanted.keys()
        for name, value in answer.items():
            value = on_host(backend, value)
            assert (value.shape, value.dtype) == (wanted[name].shape, wanted[name].dtype)
            np.testing.assert_allclose(value, wanted[name], atol=1e-3 if backend.name == "emulated" else 2e-2)


def follow(backend, program, streams):
    """Every answer of four frames, with streams that come and go and tables that shrink."""
    states, history = dict(streams), []
    for frame, present in enumerate([list(streams), list(streams)[::-1], list(streams)[1:], list(streams)]):
        requests = [{**states[key], "image": toy.frame(frame + key, 40 + key, 64)} for key in present]
        if frame == 3:
            requests = [{**r, "boxes": r["boxes"][:, :3], "ages": r["ages"][:, :3]} for r in requests]
        answers = backend.run(program, requests)
        states.update(zip(present, answers, strict=True))
        history += answers
    return history


@pytest.mark.parametrize("program", ["follow", "follow_plainly"])
@pytest.mark.parametrize("rows", [[4], [4] * 5, [4, 8, 4, 8, 8], [4] * 9])
def test_state_is_carried_and_no_later_run_overwrites_an_answer(backend, reference, program, rows):
    streams = {i: toy.request(i, count) for i, count in enumerate(rows)}
    assert_same(backend, follow(backend, program, streams), follow(reference, program, streams))


def test_a_program_reads_what_another_left_on_the_device(backend, reference):
    def both(runner):
        looks = [runner.run("look", [toy.request(i)])[0] for i in range(12)]
        return runner.run("sample", [{**toy.request(i), **look} for i, look in enumerate(looks)])

    assert_same(backend, both(backend), both(reference))


def test_frames_that_keep_their_aspect_are_batched_by_it(backend, reference):
    requests = [
        {"image": toy.frame(i, *size)} for i, size in enumerate([(48, 64), (64, 48), (24, 32), (8, 90)])
    ]
    assert_same(backend, backend.run("fit", requests), reference.run("fit", requests))


def test_host_arrays_may_be_strided_and_of_a_wider_type(backend, reference):
    plain = toy.request(0)
    odd = {"image": plain["image"][..., ::-1].copy()[..., ::-1], "ages": plain["ages"].astype(np.int32)}
    odd["boxes"] = np.asfortranarray(plain["boxes"], np.float64)
    assert_same(backend, backend.run("follow", [odd]), reference.run("follow", [plain]))


def test_graphs_are_bounded_and_one_that_was_dropped_is_captured_again(backend, reference, monkeypatch):
    monkeypatch.setattr(batching, "MOST_GRAPHS", 2)
    for rows in (1, 2, 3, 1, 3, 2):
        requests = [toy.request(rows, rows)]
        assert_same(backend, backend.run("follow", requests), reference.run("follow", requests))
    assert len(backend._graphs) == 2


def test_threads_share_a_back_end(backend, reference):
    def work(runner, seed):
        return follow(runner, "follow", {seed: toy.request(seed, 4 + seed % 2)})

    with ThreadPoolExecutor(4) as pool:
        histories = list(pool.map(work, [backend] * 8, range(8)))
    for seed, history in enumerate(histories):
        assert_same(backend, history, work(reference, seed))


def test_a_bad_request_is_refused_and_spoils_nothing(backend, reference):
    good = toy.request(0)
    for _ in range(2):
        with pytest.raises(ValueError, match="not a frame in rgb"):
            backend.run("follow", [{**good, "image": good["image"].astype(np.float32)}])
        with pytest.raises(ValueError, match="first axis of 1"):
            backend.run("follow", [{**good, "boxes": good["boxes"][0]}])
        assert_same(backend, backend.run("follow", [good]), reference.run("follow", [good]))


def test_a_capture_that_fails_falls_back_with_one_warning(reference, caplog):
    backend, streams = EmulatedBackend(toy.pipeline()), {i: toy.request(i) for i in range(5)}
    backend.gpu.capture_error = RuntimeError("cudaErrorStreamCaptureInvalidated")
    assert_same(backend, follow(backend, "follow", streams), follow(reference, "follow", streams))
    assert_same(backend, backend.run("look", [streams[0]]), reference.run("look", [streams[0]]))
    (warning,) = caplog.messages
    assert "follow cannot be captured as a CUDA graph (cudaErrorStreamCaptureInvalidated)" in warning
    assert not backend._graphs


def test_running_out_of_memory_is_a_clear_error_and_spoils_nothing(reference, monkeypatch):
    backend, requests = EmulatedBackend(toy.pipeline()), [toy.request(0)]
    with monkeypatch.context() as patch, pytest.raises(TubeletError, match="out of memory in follow; push"):
        patch.setattr(backend.gpu, "empty", Mock(side_effect=MemoryError))  # as CuPy's error is
        backend.run("follow", requests)
    assert_same(backend, backend.run("follow", requests), reference.run("follow", requests))


def test_batches_are_rounded_up_to_few_sizes():
    assert sorted(set(map(batching.padded_batch, range(1, 33)))) == [
        1,
        2,
        3,
        4,
        6,
        8,
        12,
        16,
        24,
        32,
    ]
    assert all(count <= batching.padded_batch(count) < 1.5 * count for count in range(1, 100))
