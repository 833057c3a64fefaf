"""From a frame's bytes to a network's input. This definition is the reference for the CUDA kernel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import fitted_size, frame_size


class Resize(nn.Module):
    """Resizes (bilinear, half-pixel centres, no antialiasing), converts to RGB and normalises."""

    gain: Tensor
    bias: Tensor

    def __init__(
        self,
        format: PixelFormat,
        *,
        size: tuple[int, int] | None = None,
        short: int | None = None,
        long: int | None = None,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        """size: height and width to stretch to; or short, long: the most for each side, keeping the aspect.

        mean, std: of red, green and blue on a scale of 0 to 1.
        """
        super().__init__()
        if (size is None) == (short is None and long is None):
            raise ValueError("Resize takes either size, or short and long")
        self.format, self.size, self.short, self.long = format, size, short, long
        self.mean, self.std = list(mean), list(std)
        spread = torch.tensor(self.std)[:, None, None]
        self.register_buffer("gain", 1 / (255 * spread), persistent=False)
        self.register_buffer("bias", -torch.tensor(self.mean)[:, None, None] / spread, persistent=False)

    @property
    def kernel(self) -> tuple[str, dict[str, Any]]:
        sizes = {"size": self.size and list(self.size), "short": self.short, "long": self.long}
        return "resize", {"format": self.format, **sizes, "mean": self.mean, "std": self.std}

    def forward(self, image: Tensor) -> tuple[Tensor]:
        """image: uint8, (B, H, W, 3) rgb or bgr, (B, H, W) grey, (B, H * 3 / 2, W) nv12.

        Returns (B, 3, h, w) float32.
        """
        height, width = frame_size(image.shape[1:], self.format)
        size = self.size or fitted_size(height, width, self.short, self.long)
        if self.format == "nv12":
            chroma = image[:, height:].reshape(image.shape[0], height // 2, width // 2, 2)
            rgb = _rgb_from_yuv(_resample(image[:, :height, :, None], size), _resample(chroma, size))
        elif self.format == "grey":
            rgb = _resample(image[..., None], size)
        else:
            resample = _resample_in_onnx if self.size and torch.onnx.is_in_onnx_export() else _resample
            rgb = resample(image, size)
            if self.format == "bgr":
                rgb = torch.cat(rgb.split(1, 1)[::-1], 1)
        return (rgb * self.gain + self.bias,)


def _resample(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """From uint8 (B, H, W, C) to float32 (B, C, h, w)."""
    return functional.interpolate(planes.permute(0, 3, 1, 2).float(), size, mode="bilinear").contiguous()


def _resample_in_onnx(planes: Tensor, size: tuple[int, int]) -> Tensor:
    """The same, but only the bytes that are read become floats: on 1080p ONNX Runtime takes half as long.

    Columns are picked as rows of the transpose, since it copies whole rows far faster than single bytes.
    """
    batch, height, width, channels = planes.shape
    top, bottom, down = _between(size[0], height)
    left, right, across = _between(size[1], width)

    def blend_columns(rows: Tensor) -> Tensor:
        columns = planes.flatten(2).index_select(1, rows).transpose(1, 2)
        first, second = (
            columns.index_select(1, (x * channels + torch.arange(channels)[:, None]).flatten()).float()
            for x in (left, right)
        )
        return first + (second - first) * across.repeat(channels)[:, None]

    upper, lower = blend_columns(top), blend_columns(bottom)
    return (upper + (lower - upper) * down).reshape(batch, channels, size[1], size[0]).transpose(2, 3)


def _between(size: int, source: int) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis: the two pixels that each output reads, and the weight of the second."""
    at = ((torch.arange(size) + 0.5) * (torch.full((), source, dtype=torch.float32) / size) - 0.5).clamp(
        min=0
    )
    first = at.long()
    return first, (first + 1).clamp(max=source - 1), at - first


def _rgb_from_yuv(luma: Tensor, chroma: Tensor) -> Tensor:
    """BT.601 with limited range, which is what OpenCV and FFmpeg assume of NV12."""
    y = (luma - 16) * 1.164383
    u, v = (chroma - 128).split(1, 1)
    return torch.cat([y + 1.596027 * v, y - 0.391762 * u - 0.812968 * v, y + 2.017232 * u], 1).clamp(0, 255)
