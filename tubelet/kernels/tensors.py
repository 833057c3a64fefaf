"""Runs the kernels on PyTorch tensors, with no copy. Nothing else in this package needs PyTorch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.launching import Launch, start
from tubelet.kernels.stages import Launcher

_TORCH = {
    np.dtype(name): getattr(torch, name) for name in ("bool", "uint8", "int32", "int64", "float16", "float32")
}
_NUMPY = {theirs: ours for ours, theirs in _TORCH.items()}


def from_tensor(tensor: Tensor) -> DeviceArray:
    tensor = tensor.contiguous()
    return DeviceArray(tensor.data_ptr(), tuple(tensor.shape), _NUMPY[tensor.dtype], tensor)


def to_tensor(array: DeviceArray, device: torch.device) -> Tensor:
    if isinstance(array.owner, Tensor) and array.owner.shape == array.shape:
        return array.owner
    if not array.nbytes:
        return torch.empty(array.shape, dtype=_TORCH[array.dtype], device=device)
    return torch.as_tensor(array, device=device)


class TorchQueue:
    """PyTorch's allocator and current stream, so that `torch.cuda.graph` captures the kernels too."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return from_tensor(torch.empty(shape, dtype=_TORCH[np.dtype(dtype)], device=self.device))

    def launch(self, launch: Launch) -> None:
        stream = torch.cuda.current_stream(self.device)
        with torch.cuda.device(self.device):
            start(launch, stream.device_index, stream.cuda_stream)


def call(launcher: Launcher, *tensors: Tensor) -> tuple[Any, ...]:
    """`call(launcher(*module.kernel), *inputs)` gives what `module(*inputs)` does, with no gradient."""
    device = tensors[0].device
    if device.type != "cuda" or any(tensor.device != device for tensor in tensors):
        raise ValueError("a kernel's inputs must all be on one GPU")
    return tuple(array.owner for array in launcher(TorchQueue(device), *map(from_tensor, tensors)))
