"""Each kernel against its PyTorch reference: the same source and cases on the CPU and on a GPU."""

import numpy as np
import pytest
import torch

from tests.kernels import cases
from tests.kernels.emulation import CpuQueue, from_numpy, to_numpy
from tubelet.kernels import tensors
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.copies import copy_all
from tubelet.kernels.pooling import WindowMax
from tubelet.kernels.stages import launcher
from tubelet.models.boxes import Decode
from tubelet.models.nms import Nms
from tubelet.models.paper import inception
from tubelet.models.pooling import BilinearPool, MaxPool
from tubelet.models.resize import Resize

each_case = pytest.mark.parametrize("case", cases.BOX_CASES)
each_layout = pytest.mark.parametrize(
    ("dtype", "channels"), [(torch.float32, 8), (torch.float32, 5), (torch.float16, 16), (torch.float16, 12)]
)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


def queue_on(device):
    return tensors.TorchQueue(device) if device.type == "cuda" else CpuQueue()


def run(kernel, device, *inputs):
    if device.type == "cuda":
        return tuple(output.cpu() for output in tensors.call(kernel, *[x.to(device) for x in inputs]))
    outputs = kernel(CpuQueue(), *[from_numpy(x.contiguous().numpy()) for x in inputs])
    return tuple(torch.from_numpy(to_numpy(output)) for output in outputs)


def check(module, device, inputs, atol=0.0, rtol=0.0):
    outputs = run(launcher(*module.kernel), device, *inputs)
    torch.testing.assert_close(
        outputs, module(*inputs), atol=atol, rtol=rtol, equal_nan=True, check_dtype=False
    )


@each_case
@each_layout
def test_bilinear_pool(device, case, dtype, channels):
    features, *rest = cases.bilinear_inputs(case, channels, each=1 if case == "thousand" else 2)
    module = BilinearPool(cases.LEVELS, 7, 1.6)
    check(module, device, (features.to(dtype), *rest), atol=1e-4 if dtype == torch.float32 else 3e-3)


@each_case
@each_layout
def test_max_pool_is_exact(device, case, dtype, channels):
    features, boxes = cases.max_inputs(case, channels)
    check(MaxPool(7 if channels % 8 else 14, 4), device, (features.to(dtype), boxes))


def test_pooling_takes_features_at_any_address(device):
    features, boxes = cases.max_inputs("outside", 8)
    shifted = torch.cat([torch.zeros(1), features.flatten()]).to(device)[1:].view(features.shape)
    module = MaxPool(3, 4)
    assert torch.equal(run(launcher(*module.kernel), device, shifted, boxes)[0], module(features, boxes)[0])


@each_layout
@pytest.mark.parametrize("stride", [1, 2])
def test_window_max_is_exact(device, dtype, channels, stride):
    torch.manual_seed(0)
    features = torch.randn(2, 14, 9, channels).to(dtype)
    expected = inception.WindowMax(stride)(features.permute(0, 3, 1, 2))
    assert torch.equal(run(WindowMax(stride), device, features)[0], expected.permute(0, 2, 3, 1))


@each_case
@pytest.mark.parametrize(("each", "moments"), [(1, 1), (4, 4), (3, 1)])
def test_decode(device, case, each, moments):
    inputs = cases.decode_inputs(case, each)
    module = Decode((torch.randn(moments, 4) * 0.1).tolist(), (torch.rand(moments, 4) * 0.3).tolist())
    check(module, device, inputs, atol=1e-3)


@each_case
@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.7])
def test_nms_is_exact(device, case, threshold):
    check(Nms(threshold), device, cases.nms_inputs(case))


def test_nms_follows_a_chain_through_the_most_boxes(device):
    boxes = torch.tensor([0.0, 0, 3, 1]) + torch.arange(1024)[:, None] * torch.tensor([1, 0, 1, 0])
    ones = torch.ones(1, 1024)
    (kept,) = run(launcher(*Nms(0.4).kernel), device, boxes[None], ones, ones.long())
    assert kept[0].tolist() == [1, 0] * 512


@pytest.mark.parametrize("format", ["rgb", "bgr", "grey", "nv12"])
@pytest.mark.parametrize("shape", [(2, 108, 192), (1, 10, 6), (35, 2, 2)])
@pytest.mark.parametrize("sizes", cases.CANVASES)
def test_resize(device, format, shape, sizes):
    module = Resize(format, **sizes, **cases.NORMALISATION)
    check(module, device, (cases.frames_of(format, *shape),), atol=1e-3)


@pytest.mark.parametrize("format", ["bgr", "nv12"])
def test_resize_reads_frames_of_any_size_and_strides_in_one_launch(device, format):
    whole = cases.frames_of(format, 1, 60, 80)[0].to(device)
    frames = [
        whole,
        whole[6:36, 10:50],
        whole[::3, ::2],
        whole.transpose(0, -1).contiguous().transpose(0, -1),
    ]
    arrays = [DeviceArray(x.data_ptr(), tuple(x.shape), np.dtype(np.uint8), x, x.stride()) for x in frames]
    module, pixels = (
        Resize(format, size=(16, 20), **cases.NORMALISATION),
        torch.empty(4, 3, 16, 20).to(device),
    )
    launcher(*module.kernel).fill(queue_on(device), arrays, tensors.from_tensor(pixels))
    expected = torch.cat([module(frame[None].cpu())[0] for frame in frames])
    torch.testing.assert_close(pixels.cpu(), expected, atol=1e-3, rtol=0)


def test_copies_of_any_length_and_alignment(device):
    random = np.random.default_rng(0)
    source = torch.from_numpy(random.integers(1, 256, 200_000, np.uint8)).to(device)
    target = torch.zeros_like(source)
    expected, copies = torch.zeros(len(source), dtype=torch.uint8), []
    for i in range(200):
        unit = (16, 4, 1)[i % 3]
        start, to = int(random.integers(50)) * unit, i * 512
        size = 90_000 if i == 199 else int(random.integers(30)) * unit
        copies += target.data_ptr() + to, source.data_ptr() + start, size
        expected[to : to + size] = source[start : start + size].cpu()
    copy_all(queue_on(device), copies)
    assert torch.equal(target.cpu(), expected)


@pytest.mark.parametrize(
    ("module", "inputs", "message"),
    [
        (Nms(0.5), (torch.zeros(1, 1025, 4), torch.zeros(1, 1025), torch.zeros(1, 1025)), "at most 1024"),
        (Nms(0.5), (torch.zeros(1, 2, 4), torch.zeros(1, 2), torch.zeros(1, 2)), "groups must be .* int64"),
        (MaxPool(2, 4), (torch.zeros(2, 4, 4, 4), torch.zeros(1, 3, 4)), "boxes must be"),
        (BilinearPool([[4, 4, 1]], 2, 1), cases.bilinear_inputs("one", 4), "features must be"),
        (
            Resize("nv12", size=(4, 4), **cases.NORMALISATION),
            (cases.frames_of("grey", 1, 8, 8),),
            "not a frame",
        ),
    ],
)
def test_a_launcher_refuses_what_its_kernel_would_read_wrongly(module, inputs, message):
    with pytest.raises(ValueError, match=message):
        run(launcher(*module.kernel), torch.device("cpu"), *inputs)


@pytest.mark.gpu
def test_a_cuda_graph_replays_a_kernel_on_new_values():
    module = BilinearPool(cases.LEVELS, 6, 1.0)
    kernel, inputs = launcher(*module.kernel), [x.cuda() for x in cases.bilinear_inputs("outside", 32)]
    tensors.call(kernel, *inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        (pooled,) = tensors.call(kernel, *inputs)
    inputs[0].normal_()
    graph.replay()
    torch.testing.assert_close(pooled.cpu(), module(*[x.cpu() for x in inputs])[0], atol=1e-4, rtol=0)
