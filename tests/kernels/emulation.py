"""Runs the .cu files on the CPU, behind the real launchers."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from tests.programs import require
from tubelet.kernels.arrays import DeviceArray, byte_count
from tubelet.kernels.launching import source

POISON = 0xA5
GUARD = 256


@cache
def _library(file):
    require("g++")
    header = Path(__file__).with_name("cuda_on_cpu.h")
    flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", *flags, "-include", header, "-x", "c++", "-", "-o", f"{folder}/{file}.so"]
        subprocess.run(command, input=source(file), text=True, check=True)
        return ctypes.CDLL(f"{folder}/{file}.so"), "__syncthreads" in source(file)


def from_numpy(array):
    strides = None if array.flags.c_contiguous else array.strides
    return DeviceArray(array.ctypes.data, array.shape, array.dtype, array, strides)


def to_numpy(array):
    memory = (ctypes.c_char * array.nbytes).from_address(array.address)
    memory.owner = array
    return np.frombuffer(memory, array.dtype).reshape(array.shape)


class CpuQueue:
    """Outputs start as poison, between guard bytes that every launch must leave alone."""

    def __init__(self):
        self._blocks = []

    def empty(self, shape, dtype):
        block = np.full(byte_count(shape, np.dtype(dtype)) + 2 * GUARD, POISON, np.uint8)
        self._blocks = [*self._blocks[-7:], block]
        return DeviceArray(block.ctypes.data + GUARD, shape, np.dtype(dtype), block)

    def launch(self, launch):
        library, barriers = _library(launch.file)
        size = len(launch.arguments)
        run = getattr(library, f"run_{launch.kernel}")
        assert run(launch.arguments, ctypes.c_size_t(size), *launch.blocks, launch.threads, barriers) == size
        assert all(
            (block[:GUARD] == POISON).all() and (block[-GUARD:] == POISON).all() for block in self._blocks
        )
