"""On a CPU, the window's kernel is emulated and cuDNN's fused call is spelled out."""

import copy

import pytest
import torch
from torch.nn import functional

from tests.kernels.emulation import CpuQueue, from_numpy, to_numpy
from tubelet.engine.backends import fused_inception
from tubelet.models.paper import dense, inception


@pytest.fixture(params=[dense.Trunk, dense.Tail])
def case(request):
    torch.manual_seed(0)
    trunk = request.param is dense.Trunk
    stage = request.param(inception.trunk() if trunk else inception.tail()).eval()
    for name, buffer in stage.named_buffers():
        buffer += 0.1 * (torch.rand_like if name.endswith("variance") else torch.randn_like)(buffer)
    x = torch.randn((1, 3, 38, 50) if trunk else (1, 2, 4, 4, inception.TRUNK_CHANNELS))
    with torch.no_grad():
        yield stage, x, stage(x)[0]


@pytest.mark.parametrize("order", [1, -1])
def test_each_way_computes_what_the_plain_layers_do(case, order, monkeypatch):
    stage, x, expected = case
    times, windows = iter(range(0, order * 1000, order)), []

    def call(kernel, features):
        windows.append(kernel)
        return [torch.from_numpy(to_numpy(*kernel(CpuQueue(), from_numpy(features.contiguous().numpy()))))]

    monkeypatch.setattr(fused_inception, "call", call)
    monkeypatch.setattr(fused_inception, "milliseconds", lambda *_: next(times))
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *given: functional.conv2d(*given).relu())
    fused_inception.fuse_inception(stage, torch.float32)
    torch.testing.assert_close(stage(x)[0], expected, atol=1e-3, rtol=1e-3)
    assert windows


@pytest.mark.gpu
def test_in_fp16_on_a_gpu(case):
    stage, x, expected = case
    fused_inception.fuse_inception(stage := copy.deepcopy(stage).cuda(), torch.float16)
    assert (stage.half()(x.cuda())[0].cpu() - expected).norm() < 0.01 * expected.norm()
