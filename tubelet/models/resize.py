"""From a frame's bytes to a network's input. This definition is the reference for the CUDA kernel."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import LUMA_GAIN, YUV_TO_RGB, Canvas, frame_size


class Resize(nn.Module):
    """Resizes (bilinear, half-pixel centres), converts to RGB, normalises, and may letterbox."""

    gain: Tensor
    bias: Tensor
    padding: Tensor

    def __init__(self, format: PixelFormat, **settings: Any) -> None:
        """settings: those of `Canvas`. It needs `mean`, `std`, and `size` or `short` and `long`."""
        super().__init__()
        self.format, self.canvas = format, Canvas(**settings)
        for name in ("gain", "bias", "padding"):
            self.register_buffer(
                name, torch.tensor(getattr(self.canvas, name))[:, None, None], persistent=False
            )

    @property
    def kernel(self) -> tuple[str, dict[str, Any]]:
        return "resize", self.canvas.settings(self.format)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """image: uint8, (B, H, W, 3) rgb or bgr, (B, H, W) grey, (B, H * 3 / 2, W) nv12.

        Returns (B, 3, h, w) float32 and, if it letterboxes, the picture's corners in that (B, 4).
        """
        canvas, batch = self.canvas, image.shape[0]
        height, width = frame_size(image.shape[1:], self.format)
        placement = canvas.placement(height, width, torch.sym_min, torch.sym_max)
        resample = partial(_resample, size=placement.picture, antialias=bool(canvas.antialias))
        if self.format == "nv12":
            chroma = image[:, height:].reshape(batch, height // 2, width // 2, 2)
            rgb = _rgb_from_yuv(resample(image[:, :height, :, None]), resample(chroma))
        elif self.format == "grey":
            rgb = resample(image[..., None])
        else:
            plain = canvas.size and not (canvas.place or canvas.antialias) and torch.onnx.is_in_onnx_export()
            rgb = _resample_in_onnx(image, placement.picture) if plain else resample(image)
            if self.format == "bgr":
                rgb = torch.cat(rgb.split(1, 1)[::-1], 1)
        pixels, more = rgb * self.gain + self.bias, []
        if canvas.place:
            left, top, right, bottom = placement.corners
            picture, pixels = pixels, self.padding.repeat(batch, 1, *placement.canvas)
            pixels[:, :, top:bottom, left:right] = picture
            more.append(pixels.new_tensor(placement.corners).repeat(batch, 1))
        return pixels.flip(1) if canvas.bgr else pixels, *more


def _resample(planes: Tensor, size: tuple[int, int], antialias: bool) -> Tensor:
    """From uint8 (B, H, W, C) to float32 (B, C, h, w)."""
    planes = planes.permute(0, 3, 1, 2).float()
    return functional.interpolate(planes, size, mode="bilinear", antialias=antialias).contiguous()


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
    y = (luma - 16) * LUMA_GAIN
    u, v = (chroma - 128).split(1, 1)
    (_, red_v), (green_u, green_v), (blue_u, _) = YUV_TO_RGB
    return torch.cat([y + red_v * v, y + green_u * u + green_v * v, y + blue_u * u], 1).clamp(0, 255)
