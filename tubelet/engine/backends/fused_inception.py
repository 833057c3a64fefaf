"""BN-Inception for the `torch` back end on a GPU: channels last, batch norm folded, one kernel a layer."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.kernels import pooling
from tubelet.kernels.tensors import call
from tubelet.models.paper import inception

LAST = torch.channels_last
TIMED_CALLS = 5
CHANNEL_GROUP = 8  # the matrix units want whole groups of channels, which RGB is not

Layer = Callable[[Tensor], Any]


def fuse_inception(stage: nn.Module, dtype: torch.dtype) -> None:
    """If the stage is BN-Inception's trunk or tail, in FP32 on its device, fuse its layers at `dtype`."""
    layers = getattr(stage, "layers", None)
    if isinstance(layers, nn.Sequential) and any(isinstance(each, inception.Inception) for each in layers):
        with torch.no_grad():
            fused = _fuse(layers, dtype)
        layers.forward = lambda x: fused(x.contiguous(memory_format=LAST))  # type: ignore[method-assign,assignment]


class _Fastest:
    """Times several ways to the same result on its first input, and keeps the best."""

    def __init__(self, *ways: Layer) -> None:
        self._ways = ways

    def __call__(self, x: Tensor) -> Any:
        if len(self._ways) > 1:
            self._ways = (min(self._ways, key=lambda way: milliseconds(way, x)),)
        return self._ways[0](x)


def milliseconds(way: Layer, x: Tensor) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    way(x)
    start.record()
    for _ in range(TIMED_CALLS):
        way(x)
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def _fuse(module: nn.Module, dtype: torch.dtype) -> Layer:
    if isinstance(module, nn.Sequential):
        return _chain([_fuse(layer, dtype) for layer in module])
    if isinstance(module, inception.Inception):
        return _block(module, dtype)
    if isinstance(module, inception.Conv):
        return _convolution(*module.folded(), dtype, module.conv.stride[0])
    if isinstance(module, inception.WindowMax):
        kernel = pooling.WindowMax(module.stride)
        return lambda x: call(kernel, x.permute(0, 2, 3, 1))[0].permute(0, 3, 1, 2)
    return module


def _chain(layers: Sequence[Layer]) -> Layer:
    def run(x: Tensor) -> Tensor:
        for layer in layers:
            x = layer(x)
        return x

    return run


def _convolution(weight: Tensor, bias: Tensor, dtype: torch.dtype, step: int = 1) -> Layer:
    """With its bias and ReLU."""
    spare = -weight.shape[1] % CHANNEL_GROUP
    weight = functional.pad(weight, (0, 0, 0, 0, 0, spare)).to(dtype).contiguous(memory_format=LAST)
    bias, stride, padding = bias.to(dtype), (step,) * 2, (weight.shape[-1] // 2,) * 2

    def product(x: Tensor) -> Tensor:
        rows = x.permute(0, 2, 3, 1)
        y = torch._addmm_activation(bias, rows.flatten(0, 2), weight.flatten(1).T)
        return y.unflatten(0, rows.shape[:3]).permute(0, 3, 1, 2)

    def widened(x: Tensor) -> Tensor:
        shape = len(x), weight.shape[1], *x.shape[2:]
        wide = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=LAST)
        wide.zero_()[:, :-spare] = x
        return wide

    spatial = _Fastest(
        lambda x: torch.cudnn_convolution_relu(x, weight, bias, stride, padding, (1, 1), 1),
        lambda x: functional.conv2d(x, weight, bias, stride, padding).relu_(),
    )
    layer = product if padding == (0, 0) else spatial
    return _chain([widened, layer]) if spare else layer


def _average_then_project(layer: inception.Conv, dtype: torch.dtype) -> Layer:
    """Averaging and a 1x1 convolution commute, and there are far fewer channels to average afterwards."""
    weight, bias = (each.to(dtype) for each in layer.folded())

    def run(x: Tensor) -> Tensor:
        projected = functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1)).permute(0, 3, 1, 2)
        return functional.avg_pool2d(projected, 3, 1, 1).add_(bias[:, None, None]).relu_()

    return run


def _block(module: inception.Inception, dtype: torch.dtype) -> Layer:
    *convolved, pooled = cast(Sequence[Any], module.branches)
    averages = isinstance(pooled[0], nn.AvgPool2d)
    pool = _average_then_project(pooled[1], dtype) if averages else _fuse(pooled, dtype)
    firsts = [_fuse(branch[0], dtype) for branch in convolved]
    rests = [_fuse(branch[1:], dtype) for branch in convolved]
    weights, biases = zip(*[branch[0].folded() for branch in convolved], strict=True)
    together = _convolution(torch.cat(weights), torch.cat(biases), dtype)

    def merged(x: Tensor) -> list[Tensor]:
        """The input is read once, but cuDNN needs each part copied out."""
        return [part.contiguous(memory_format=LAST) for part in together(x).split(list(map(len, biases)), 1)]

    start = _Fastest(merged, lambda x: [first(x) for first in firsts])
    return lambda x: torch.cat([*[rest(y) for rest, y in zip(rests, start(x), strict=True)], pool(x)], 1)
