"""Each kernel against what a PyTorch user would call. Times are microseconds.

`us` is the device's time, inside a CUDA graph, as the back ends run the kernels. `share_of_bandwidth`
counts the features once and the result once, against a large copy; small inputs stay in the L2 cache.
"""

from functools import partial
from importlib.util import find_spec

import torch

from benchmarks.gpu.timing import attempt, eager_ms, replayed_ms
from tubelet.kernels.stages import launcher
from tubelet.kernels.tensors import call
from tubelet.models.boxes import Decode
from tubelet.models.nms import Nms
from tubelet.models.paper import inception
from tubelet.models.pooling import BilinearPool, MaxPool
from tubelet.models.resize import Resize


def random_boxes(*shape, width=900, height=600):
    """Inside the frame, with sides from 5% to 60% of it."""
    extent = torch.tensor([width, height], device="cuda")
    side = (0.05 + 0.55 * torch.rand(*shape, 2, device="cuda")) * extent
    corner = torch.rand(*shape, 2, device="cuda") * (extent - side)
    return torch.cat([corner, corner + side], -1)


def device_us(work, *inputs):
    return 1000 * replayed_ms(partial(work, *inputs))


def copy_bandwidth():
    source = torch.randn(1 << 28, device="cuda")
    target = torch.empty_like(source)
    return {"gb_per_s": 2 * source.nbytes / eager_ms(lambda: target.copy_(source), calls=3) / 1e6}


def pooling(module, inputs, bandwidth, operator, **settings):
    kernel = launcher(*module.kernel)
    us = device_us(call, kernel, *inputs)
    features, boxes = inputs[:2]
    moved = features.nbytes + call(kernel, *inputs)[0].nbytes
    result = {
        "us": us,
        "share_of_bandwidth": moved / us / 1e3 / bandwidth,
    }
    if find_spec("torchvision"):
        from torchvision import ops

        height, width, stride = settings.pop("level")
        maps = features.reshape(len(features), height, width, -1).permute(0, 3, 1, 2).contiguous()
        frame = torch.arange(len(boxes), device="cuda").repeat_interleave(boxes.shape[1])
        rois = torch.cat([frame[:, None], boxes.reshape(-1, 4)], 1).to(maps.dtype)
        theirs = device_us(partial(getattr(ops, operator), maps, rois, module.grid, 1 / stride, **settings))
        result |= {"torchvision_us": theirs, "speedup": theirs / us}
    return result


def max_pool(dtype, bandwidth):
    """A window of the paper's workload: 5 frames of 300 boxes."""
    features = torch.randn(5, 38, 57, inception.TRUNK_CHANNELS, device="cuda", dtype=dtype)
    module = MaxPool(inception.GRID, inception.STRIDE)
    return pooling(module, (features, random_boxes(5, 300)), bandwidth, "roi_pool", level=(38, 57, 16))


def bilinear_pool(dtype, bandwidth, rows):
    """16 frames at the finest level of the `fast` preset."""
    features = torch.randn(16, 96 * 144, 32, device="cuda", dtype=dtype)
    boxes = random_boxes(16, rows, 1, width=576, height=384)
    inputs = features, boxes, torch.zeros(16, rows, dtype=torch.int64, device="cuda")
    module = BilinearPool([[96, 144, 4]], 11, 1.0)
    return pooling(module, inputs, bandwidth, "roi_align", level=(96, 144, 4), sampling_ratio=1, aligned=True)


def decode():
    module = Decode([[0.0] * 4] * 4, [[0.1] * 4] * 4).cuda()
    extent = torch.tensor([[900.0, 600.0]], device="cuda")
    inputs = random_boxes(1, 300), torch.randn(1, 300, 4, 4, device="cuda"), extent
    ours, theirs = partial(call, launcher(*module.kernel), *inputs), partial(module, *inputs)
    us, eager, replayed = device_us(ours), 1000 * eager_ms(theirs, calls=50), device_us(theirs)
    called = 1000 * eager_ms(ours, calls=50)
    return {
        "us": us,
        "called_from_python_us": called,
        "pytorch_eager_us": eager,
        "pytorch_replayed_us": replayed,
        "speedup_both_eager": eager / called,
        "speedup_both_replayed": replayed / us,
    }


def nms(batch, count):
    groups = torch.randint(0, 4, (batch, count), device="cuda")
    inputs = random_boxes(batch, count), torch.rand(batch, count, device="cuda"), groups
    return {"us": device_us(call, launcher(*Nms(0.7).kernel), *inputs)}


def resize(format, shape):
    """16 frames of 1080p."""
    module = Resize(format, size=(384, 576), mean=[0.5] * 3, std=[0.25] * 3).cuda()
    frames = torch.randint(0, 256, (16, *shape), dtype=torch.uint8, device="cuda")
    return {"us": device_us(call, launcher(*module.kernel), frames), "pytorch_us": device_us(module, frames)}


def measure():
    torch.manual_seed(0)
    results = {"copy": attempt(copy_bandwidth)}
    bandwidth = results["copy"].get("gb_per_s", float("nan"))
    for name, dtype in {"fp32": torch.float32, "fp16": torch.float16}.items():
        results[f"max_pool_{name}"] = attempt(max_pool, dtype, bandwidth)
        for rows in (32, 300):
            results[f"bilinear_pool_{name}_16x{rows}"] = attempt(bilinear_pool, dtype, bandwidth, rows)
    return results | {
        "decode_300x4": attempt(decode),
        "nms_16x100": attempt(nms, 16, 100),
        "nms_1x1000": attempt(nms, 1, 1000),
        "resize_rgb": attempt(resize, "rgb", (1080, 1920, 3)),
        "resize_nv12": attempt(resize, "nv12", (1620, 1920)),
    }
