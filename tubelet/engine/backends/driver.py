"""Asks NVIDIA's driver directly: importing CuPy or PyTorch to learn that there is no GPU takes seconds."""

import ctypes
import sys
from typing import Any

NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
OLDEST_FOR_CUDA_13 = (7, 5)


def library() -> Any:
    """None if it is not installed."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def start_error() -> str | None:
    """What went wrong, if the driver is installed and fails for any reason but that there is no GPU."""
    driver = library()
    if not driver or (code := driver.cuInit(0)) in (0, NO_DEVICE):
        return None
    name = ctypes.c_char_p()
    driver.cuGetErrorName(code, ctypes.byref(name))
    return f"NVIDIA's driver does not start: {(name.value or b'error').decode()} ({code})"


def gpu_names() -> list[str]:
    driver, count = library(), ctypes.c_int()
    if not driver or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for index, name in enumerate(names):
        driver.cuDeviceGetName(name, len(name), _number(driver.cuDeviceGet, index))
    return [name.value.decode() for name in names]


def cuda_version(device: int) -> int:
    """The newest major version of CUDA, up to 13, that both the driver and that GPU run."""
    driver = library()
    handle = _number(driver.cuDeviceGet, device)
    capability = tuple(_number(driver.cuDeviceGetAttribute, each, handle) for each in CAPABILITY)
    return min(_number(driver.cuDriverGetVersion) // 1000, 13 if capability >= OLDEST_FOR_CUDA_13 else 12)


def _number(function: Any, *arguments: int) -> int:
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *arguments)
    return answer.value
