"""BN-Inception (Ioffe and Szegedy), split at inception_4d as Kang et al. use it."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 16
TRUNK_CHANNELS = 608
GRID = 14
FEATURES = 1024


class Conv(nn.Module):
    """Convolution, frozen batch norm and ReLU."""

    scale: Tensor
    shift: Tensor
    mean: Tensor
    variance: Tensor
    EPSILON = 1e-5

    def __init__(self, inputs: int, outputs: int, size: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        nn.init.kaiming_normal_(self.conv.weight, nonlinearity="relu")
        for name, value in {"scale": 1.0, "shift": 0.0, "mean": 0.0, "variance": 1.0}.items():
            self.register_buffer(name, torch.full((outputs,), value))

    def forward(self, x: Tensor) -> Tensor:
        x = functional.batch_norm(
            self.conv(x), self.mean, self.variance, self.scale, self.shift, eps=self.EPSILON
        )
        return x.relu_()

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of one convolution that does the batch norm too."""
        gain = self.scale * (self.variance + self.EPSILON).rsqrt()
        return self.conv.weight * gain[:, None, None, None], self.shift - self.mean * gain


class WindowMax(nn.Module):
    """3x3 max pooling, with as many outputs as a padded convolution of the same stride.

    At stride 2 this is Caffe's pooling, and one more row or column where a side is odd. Without it the
    branches of inception_3c would differ in size on a 600x900 frame.
    """

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        if self.stride == 1:
            return functional.max_pool2d(x, 3, 1, 1)
        height, width = x.shape[2:]
        if torch.onnx.is_in_onnx_export():  # one form for odd and even sides
            window: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 2, 2]}
            shape = [*x.shape[:2], (height + 1) // 2, (width + 1) // 2]
            return torch.onnx.ops.symbolic("MaxPool", [x], window, dtype=x.dtype, shape=shape)
        if height % 2 or width % 2:
            x = functional.pad(x, (0, width % 2, 0, height % 2), value=-torch.inf)
        return functional.max_pool2d(x, 3, 2, ceil_mode=True)


class Inception(nn.Module):
    """Branches side by side: 1x1, 3x3, two 3x3, and pooling."""

    def __init__(
        self,
        inputs: int,
        direct: int,
        single: tuple[int, int],
        double: tuple[int, int],
        pooled: int,
        pool: nn.Module | None = None,
    ) -> None:
        """Each branch's channels; a pair is before and after the 3x3.

        A block with no direct branch halves the map, and hands its pooled input on as it is.
        """
        super().__init__()
        stride = 1 if direct else 2
        branches: list[list[nn.Module]] = [
            [Conv(inputs, single[0]), Conv(*single, 3, stride)],
            [Conv(inputs, double[0]), Conv(*double, 3), Conv(double[1], double[1], 3, stride)],
        ]
        if direct:
            branches = [
                [Conv(inputs, direct)],
                *branches,
                [pool or nn.AvgPool2d(3, 1, 1), Conv(inputs, pooled)],
            ]
        else:
            branches.append([WindowMax(2)])
        self.branches = nn.ModuleList(nn.Sequential(*branch) for branch in branches)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)


def trunk() -> nn.Sequential:
    """From pixels (B, 3, H, W) to a feature map (B, 608, H / 16, W / 16)."""
    return nn.Sequential(
        OrderedDict(
            conv1=Conv(3, 64, 7, 2),
            pool1=WindowMax(2),
            conv2_reduce=Conv(64, 64),
            conv2=Conv(64, 192, 3),
            pool2=WindowMax(2),
            inception_3a=Inception(192, 64, (64, 64), (64, 96), 32),
            inception_3b=Inception(256, 64, (64, 96), (64, 96), 64),
            inception_3c=Inception(320, 0, (128, 160), (64, 96), 0),
            inception_4a=Inception(576, 224, (64, 96), (96, 128), 128),
            inception_4b=Inception(576, 192, (96, 128), (96, 128), 128),
            inception_4c=Inception(576, 160, (128, 160), (128, 160), 128),
            inception_4d=Inception(608, 96, (128, 192), (160, 192), 128),
        )
    )


def tail() -> nn.Sequential:
    """From pooled boxes (N, 608, 14, 14) to their features (N, 1024)."""
    return nn.Sequential(
        OrderedDict(
            inception_4e=Inception(TRUNK_CHANNELS, 0, (128, 192), (192, 256), 0),
            inception_5a=Inception(1056, 352, (192, 320), (160, 224), 128),
            inception_5b=Inception(FEATURES, 352, (192, 320), (192, 224), 128, WindowMax(1)),
            average=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
        )
    )
