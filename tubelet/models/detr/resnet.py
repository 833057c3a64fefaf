"""ResNet-50 for inference, with every batch norm folded into its convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # width, blocks, stride


class ConvRelu(nn.Conv2d):
    """relu(conv(x) + bias + shortcut), which cuDNN runs as one kernel."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=size // 2)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if not x.is_cuda:
            x = super().forward(x)
            return F.relu(x if shortcut is None else x + shortcut)
        pad = self.kernel_size[0] // 2
        geometry = self.stride, (pad, pad), self.dilation, self.groups
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, self.weight, self.bias, *geometry)
        return torch.cudnn_convolution_add_relu(x, self.weight, shortcut, 1.0, self.bias, *geometry)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = ConvRelu(inputs, width, 1)
        self.conv2 = ConvRelu(width, width, 3, stride)
        self.conv3 = ConvRelu(width, 4 * width, 1)
        # The shortcut's bias is added to conv3's, which saves a pass over the largest tensors.
        self.downsample = None if inputs == 4 * width else nn.Conv2d(inputs, 4 * width, 1, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv3(self.conv2(self.conv1(x)), x if self.downsample is None else self.downsample(x))


class ResNet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = ConvRelu(3, 64, 7, 2)
        self.layers = nn.Sequential()
        inputs = 64
        for width, blocks, stride in STAGES:
            rest = [Bottleneck(4 * width, width, 1) for _ in range(blocks - 1)]
            self.layers.append(nn.Sequential(Bottleneck(inputs, width, stride), *rest))
            inputs = 4 * width

    def forward(self, pixels: Tensor) -> Tensor:
        """pixels: (B, 3, H, W). Returns (B, 2048, H / 32, W / 32), rounded up."""
        if pixels.is_cuda:
            x = self._stem_on_tensor_cores(pixels)
        else:
            x = self.conv1(pixels.to(self.conv1.weight.dtype))
        return self.layers(F.max_pool2d(x, 3, 2, 1))

    def _stem_on_tensor_cores(self, pixels: Tensor) -> Tensor:
        """`conv1` as a 4x4 convolution over 2x2 cells of 16 channels: three channels starve tensor cores."""
        weight = self.conv1.weight
        batch, _, height, width = pixels.shape
        rows, columns = (height + 1) // 2 + 3, (width + 1) // 2 + 3
        padded = weight.new_zeros(batch, 2 * rows, 2 * columns, 4)
        padded[:, 4 : 4 + height, 4 : 4 + width, :3] = pixels.permute(0, 2, 3, 1)
        taps = F.pad(weight.permute(0, 2, 3, 1), (0, 1, 1, 0, 1, 0))
        return torch.cudnn_convolution_relu(
            _cells(padded), _cells(taps), self.conv1.bias, (1, 1), (0, 0), (1, 1), 1
        )


def _cells(x: Tensor) -> Tensor:
    """From (B, H, W, C) to (B, 4 C, H / 2, W / 2), channels last."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // 2, 2, width // 2, 2 * channels).transpose(2, 3)
    return x.reshape(batch, height // 2, width // 2, 4 * channels).permute(0, 3, 1, 2)
