"""The `fast` preset's trunk: one small feature pyramid a frame."""

from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDES = (4, 8, 16, 32, 64)
MEAN, STD = 0.45, 0.25  # of the input, on a scale from 0 to 1


def pyramid_levels(height: int, width: int) -> list[list[int]]:
    """Height, width and stride of each level, for a frame whose sides are multiples of 64."""
    return [[height // stride, width // stride, stride] for stride in STRIDES]


class _Layer(nn.Sequential):
    def forward(self, hidden: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return super().forward(hidden)
        # The norm as arithmetic on the weights, which runtimes fold at any precision when they load.
        conv, norm = cast(nn.Conv2d, self[0]), cast(Any, self[1])
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        weight, bias = conv.weight * gain[:, None, None, None], norm.bias - norm.running_mean * gain
        return functional.conv2d(hidden, weight, bias, conv.stride, 1).relu()


def _layer(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return _Layer(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Trunk(nn.Module):
    """Each level is the coarser one plus detail, so patches of neighbouring levels can be compared."""

    def __init__(self, widths: tuple[int, ...], channels: int) -> None:
        """widths: channels at strides 2 to 64; channels: those of the pyramid."""
        super().__init__()
        finest = nn.Sequential(_layer(3, widths[0], 2), _layer(widths[0], widths[1], 2))
        coarser = [nn.Sequential(_layer(a, b, 2), _layer(b, b, 1)) for a, b in pairwise(widths[1:])]
        self.blocks = nn.ModuleList([finest, *coarser])
        self.details = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in widths[1:])

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """pixels: (B, 3, H, W), normalised. Returns (B, cells, C), the finest level first."""
        hidden = pixels.to(next(self.parameters()).dtype)
        if hidden.is_cuda or self.training:
            hidden = hidden.contiguous(memory_format=torch.channels_last)
        details = []
        for block, detail in zip(self.blocks, self.details, strict=True):
            hidden = block(hidden)
            details.append(detail(hidden))
        levels = [details.pop()]
        while details:
            levels.insert(0, details.pop() + functional.interpolate(levels[0], None, 2.0, "bilinear"))
        return (torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1).float(),)
