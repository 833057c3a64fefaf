"""BN-Inception for inference on a GPU: FP16, channels last, batch norm folded, one kernel a layer."""

from collections import Counter
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from benchmarks.gpu.timing import replayed_ms
from tubelet.kernels import pooling
from tubelet.kernels.tensors import call
from tubelet.models.paper import inception

LAST = torch.channels_last
choices = Counter()  # how often each way won


class Fastest:
    """Times several ways to the same result on its first input, and keeps the best."""

    def __init__(self, **ways):
        self.ways, self.chosen = ways, None

    def __call__(self, x):
        if self.chosen is None:
            times = {name: replayed_ms(partial(way, x), calls=1) for name, way in self.ways.items()}
            name = min(times, key=times.get)
            choices[name] += 1
            self.chosen = self.ways[name]
        return self.chosen(x)


def half(weight, bias):
    return weight.half().contiguous(memory_format=LAST), bias.half()


def convolution(weight, bias, stride=1):
    """With its bias and ReLU."""
    spare = -weight.shape[1] % 8  # the matrix units want whole groups of channels, which RGB is not
    weight, bias = half(functional.pad(weight, (0, 0, 0, 0, 0, spare)), bias)
    stride, padding = (stride,) * 2, (weight.shape[-1] // 2,) * 2

    def product(x):
        rows = x.permute(0, 2, 3, 1)
        y = torch._addmm_activation(bias, rows.flatten(0, 2), weight.flatten(1).T)
        return y.unflatten(0, rows.shape[:3]).permute(0, 3, 1, 2)

    def widened(x):
        wide = torch.empty(
            (len(x), weight.shape[1], *x.shape[2:]), dtype=x.dtype, device=x.device, memory_format=LAST
        )
        wide.zero_()[:, :-spare] = x
        return wide

    ways = {
        "fused": lambda x: torch.cudnn_convolution_relu(x, weight, bias, stride, padding, (1, 1), 1),
        "apart": lambda x: functional.conv2d(x, weight, bias, stride, padding).relu_(),
    }
    layer = product if padding == (0, 0) else Fastest(**ways)
    return chain([widened, layer]) if spare else layer


def chain(layers):
    def run(x):
        for layer in layers:
            x = layer(x)
        return x

    return run


def average_then_project(layer):
    """Averaging and a 1x1 convolution commute, and there are far fewer channels to average afterwards."""
    weight, bias = half(*layer.folded())

    def run(x):
        projected = functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1)).permute(0, 3, 1, 2)
        return functional.avg_pool2d(projected, 3, 1, 1).add_(bias[:, None, None]).relu_()

    return run


def block(module):
    *convolved, pooled = module.branches
    pool = average_then_project(pooled[1]) if isinstance(pooled[0], nn.AvgPool2d) else fuse(pooled)
    firsts, rests = [fuse(branch[0]) for branch in convolved], [fuse(branch[1:]) for branch in convolved]
    weights, biases = zip(*[branch[0].folded() for branch in convolved], strict=True)
    together = convolution(torch.cat(weights), torch.cat(biases))

    def merged(x):
        """The input is read once, but cuDNN needs each part copied out."""
        return [part.contiguous(memory_format=LAST) for part in together(x).split(list(map(len, biases)), 1)]

    start = Fastest(merged=merged, separate=lambda x: [first(x) for first in firsts])
    return lambda x: torch.cat([*[rest(y) for rest, y in zip(rests, start(x), strict=True)], pool(x)], 1)


def fuse(module):
    """A function that computes what `module`, which is FP32 and on the GPU, does."""
    if isinstance(module, nn.Sequential):
        return chain([fuse(layer) for layer in module])
    if isinstance(module, inception.Inception):
        return block(module)
    if isinstance(module, inception.Conv):
        return convolution(*module.folded(), module.conv.stride[0])
    if isinstance(module, inception.WindowMax):
        kernel = pooling.WindowMax(module.stride)
        return lambda x: call(kernel, x.permute(0, 2, 3, 1))[0].permute(0, 3, 1, 2)
    return module
