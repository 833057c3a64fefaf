"""The shipped bundle on each GPU back end, held to the `cpu` back end call by call."""

from functools import partial

import pytest

from tests.engine.backends.emulated import EmulatedGpu
from tests.engine.backends.recording import assert_replays, record
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import open_session
from tubelet.engine.backends import probes
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.engine.backends.cuda import run_bound
from tubelet.engine.backends.select import open_backend
from tubelet.errors import TubeletError


@pytest.fixture(scope="module")
def calls():
    bundle = Bundle.open()
    return record(bundle.manifest, CpuBackend(bundle, "fp32"))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ["torch", "cuda", "tensorrt"])
def test_on_a_gpu(calls, name, precision):
    try:
        {"cuda": probes.require_onnxruntime_gpu, "tensorrt": probes.require_tensorrt}.get(name, bool)()
    except TubeletError as error:
        pytest.skip(str(error))
    backend = open_backend(Bundle.open(), name, precision)
    assert isinstance(backend, GpuBackend)
    assert_replays(backend, calls, 2e-2)


def test_the_cuda_back_ends_binding_with_the_cpu_provider(calls):
    bundle = Bundle.open()

    class Bound(GpuBackend):
        captures = False

        def _open_dense(self, stage):
            call = partial(run_bound, open_session(bundle.graph(stage, "fp32")), "cpu", 0)
            return lambda: call

    manifest = bundle.manifest
    assert_replays(Bound(EmulatedGpu(), manifest.programs, manifest.axes, manifest.stages), calls, 1e-3)


def test_the_torch_back_end_on_the_cpu_fetches_no_detector_until_it_is_needed(calls, tmp_path, monkeypatch):
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path))
    assert_replays(open_backend(Bundle.open(), "torch", "fp32"), calls, 2e-2)
    assert not list(tmp_path.iterdir())
