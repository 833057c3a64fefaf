"""Frames that are already on the GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.engine.backends import toy
from tubelet.engine.backends.torch import TorchBackend
from tubelet.engine.backends.torch_cuda import TorchCudaBackend
from tubelet.errors import TubeletError

pytestmark = pytest.mark.gpu


def as_cupy(tensor):
    import cupy

    return cupy.from_dlpack(tensor)


def as_interface(tensor):
    """As pycuda's arrays are: the interface alone, and no stream."""
    return SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__, tensor=tensor)


def as_dlpack(tensor):
    return SimpleNamespace(__dlpack__=tensor.__dlpack__, __dlpack_device__=tensor.__dlpack_device__)


def as_streamed_interface(tensor):
    stream = {"version": 3, "stream": torch.cuda.current_stream().cuda_stream}
    return SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__ | stream, tensor=tensor)


@pytest.fixture(scope="module")
def backend():
    return TorchCudaBackend(toy.pipeline(), "fp32")


def assert_resized(answer, frame):
    (expected,) = TorchBackend(toy.pipeline()).run("fit", [{"image": frame}])
    np.testing.assert_allclose(answer["pixels"], expected["pixels"], atol=1e-3)


@pytest.mark.parametrize("wrap", [lambda x: x, as_cupy, as_interface, as_dlpack, torch.Tensor.cpu])
def test_a_cropped_frame_is_read_where_it_lies(backend, wrap):
    frame = toy.frame(0, 60, 90)
    requests = [{"image": wrap(torch.from_numpy(frame).cuda()[5:53, 7:71])}, {"image": frame[:48, :64]}]
    on_device, on_host = backend.run("fit", requests)
    assert_resized(on_device, frame[5:53, 7:71])
    assert_resized(on_host, frame[:48, :64])


@pytest.mark.parametrize("wrap", [lambda x: x, as_dlpack, as_streamed_interface])
def test_a_frame_is_read_after_its_stream_has_written_it(backend, wrap):
    frame = toy.frame(1)
    source, image = torch.from_numpy(frame).cuda(), torch.zeros(frame.shape, dtype=torch.uint8, device="cuda")
    backend.run("fit", [{"image": image}])
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        image.copy_(source)
        (answer,) = backend.run("fit", [{"image": wrap(image)}])
    assert_resized(answer, frame)


def test_the_caller_may_overwrite_a_frame_once_run_returns(backend):
    request = toy.request(2)
    image = torch.from_numpy(request["image"]).cuda()
    (from_host,) = backend.run("look", [request])
    with torch.cuda.stream(torch.cuda.ExternalStream(backend.gpu.stream)):
        torch.cuda._sleep(100_000_000)
    (from_device,) = backend.run("look", [{"image": image}])
    image.zero_()
    first, second = backend.run("sample", [request | from_host, request | from_device])
    np.testing.assert_allclose(first["patches"], second["patches"], atol=1e-5)


def test_an_address_that_is_not_on_the_gpu_is_refused(backend):
    frame = toy.frame(0)
    with pytest.raises(TubeletError, match="not GPU memory"):
        backend.run("fit", [{"image": SimpleNamespace(__cuda_array_interface__=frame.__array_interface__)}])


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(TubeletError, match="there is no GPU 99"):
        TorchCudaBackend(toy.pipeline(), device=99)
