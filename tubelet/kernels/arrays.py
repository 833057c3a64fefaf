"""Arrays in GPU memory, as the launchers see them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_WHOLE = slice(None)


class DeviceArray:
    """An address, a shape and a type. A step makes hundreds of these, so they cost far less than CuPy's."""

    __slots__ = ("address", "dtype", "owner", "shape", "strides")

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        owner: object,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        """owner: keeps the memory alive; strides: in bytes, and only frames may have them."""
        self.address = address
        self.shape = shape
        self.dtype = dtype
        self.owner = owner
        self.strides = strides

    @property
    def nbytes(self) -> int:
        return byte_count(self.shape, self.dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = (self.address, False)
        return {
            "data": data,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "version": 2,
        }

    def __getitem__(self, index: tuple[slice, slice]) -> "DeviceArray":
        """`[:, :rows]` of a batch of one, which is the only cut that stays contiguous."""
        batch, rows = index
        shape = self.shape
        start, stop, step = rows.indices(shape[1])
        if batch != _WHOLE or shape[0] != 1 or start or step != 1:
            raise IndexError("a DeviceArray can only be cut as [:, :rows], in a batch of one")
        if stop == shape[1]:
            return self
        return DeviceArray(self.address, (1, stop, *shape[2:]), self.dtype, self.owner)

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype})"


def byte_count(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    return math.prod(shape) * dtype.itemsize


def expect(array: DeviceArray, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    """A kernel trusts its arguments, so a wrong one must stop here."""
    if array.shape != shape or array.dtype != dtype or array.strides is not None:
        raise ValueError(f"{name} must be contiguous {np.dtype(dtype)} of shape {shape}, not {array}")
