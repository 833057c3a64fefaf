"""Compiles the .cu files with CuPy, and starts their kernels."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from tubelet.kernels.arrays import DeviceArray

FOLDER = Path(__file__).parent
# With no multiply-add but those that are spelled out, boxes fall into the same cells as in PyTorch.
OPTIONS = ("--std=c++17", "--fmad=false")


class Launch(NamedTuple):
    file: str
    kernel: str
    blocks: tuple[int, int]
    threads: int
    arguments: bytes  # the kernel's one struct


class Queue(Protocol):
    """Where a launcher gets its outputs and sends its work: a CUDA stream and an allocator."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    def launch(self, launch: Launch) -> None: ...


class _Stream(NamedTuple):
    ptr: int  # all that CuPy asks of a stream


def source(file: str) -> str:
    """A .cu file with its header pasted in, so that CuPy's disk cache notices a change to either."""
    header = (FOLDER / "common.cuh").read_text().replace("#pragma once", "")
    return (FOLDER / f"{file}.cu").read_text().replace('#include "common.cuh"', header)


def start(launch: Launch, device: int, stream: int) -> None:
    """Enqueue on the stream with this handle. `device` must be the current device."""
    if all(launch.blocks):
        # Padded to whole 8 bytes as the struct is; an array of one element is passed by value.
        size = -(-len(launch.arguments) // 8) * 8
        struct = np.frombuffer(launch.arguments.ljust(size, b"\0"), f"V{size}")
        kernel = _kernel(launch.file, launch.kernel, device)
        kernel(launch.blocks, (launch.threads,), (struct,), stream=_Stream(stream))


@cache
def _kernel(file: str, name: str, device: int) -> Any:
    import cupy

    return cupy.RawModule(code=source(file), options=OPTIONS).get_function(name).kernel
