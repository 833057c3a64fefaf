"""Finds out what this machine can run. Each `require_` raises an error that says why not, and the way out."""

import ctypes
import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tubelet.errors import TubeletError
from tubelet.kernels.copies import copy_all

if TYPE_CHECKING:
    from tubelet.engine.backends.gpu import Gpu

OLDEST_TENSORRT = (10, 3)
# The two packages share their files, and the one that is installed last wins.
CUDA_RECIPE = 'pip install ".[cuda]" && pip install --force-reinstall --no-deps onnxruntime-gpu'


def _driver() -> Any:
    """Asked directly, since importing CuPy or PyTorch to learn that there is no GPU takes seconds."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def gpu_names() -> list[str]:
    driver, count = _driver(), ctypes.c_int()
    if not driver or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for index, name in enumerate(names):
        device = ctypes.c_int()
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetName(name, len(name), device)
    return [name.value.decode() for name in names]


def require_gpu(device: int) -> None:
    count = len(gpu_names())
    if not count:
        cause = "the driver finds none" if _driver() else "its driver is not installed"
        raise TubeletError(f"no NVIDIA GPU ({cause}); check `nvidia-smi`, or choose the cpu back end")
    if not 0 <= device < count:
        raise TubeletError(f"there is no GPU {device}; choose a device from 0 to {count - 1}")


def require_module(name: str, mend: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == name
        cause = "is not installed" if absent else f"does not load ({one_line(error)})"
        raise TubeletError(f"{name} {cause}; run: {mend}") from None


def require_tensorrt() -> ModuleType:
    mend = 'pip install ".[tensorrt]"'
    tensorrt = require_module("tensorrt", mend)
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < OLDEST_TENSORRT:
        raise TubeletError(f"TensorRT {tensorrt.__version__} is older than 10.3; run: {mend}")
    return tensorrt


def require_onnxruntime_gpu() -> None:
    from tubelet.bundles.sessions import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        raise TubeletError(f"onnxruntime-gpu is missing, or onnxruntime overwrote it; run: {CUDA_RECIPE}")


def require_torch(on_gpu: bool) -> None:
    mend = 'pip install ".[torch]"'
    torch = require_module("torch", mend)
    require_module("safetensors", mend)
    if on_gpu and not torch.cuda.is_available():
        raise TubeletError(
            f"PyTorch {torch.__version__} cannot use this GPU; install a build for the driver's CUDA, "
            "or set CUDA_VISIBLE_DEVICES= to run it on the CPU"
        )


def open_gpu(device: int) -> "Gpu":
    """A GPU on which a kernel has just been compiled and run."""
    require_gpu(device)
    version = ctypes.c_int(13000)
    if driver := _driver():
        driver.cuDriverGetVersion(ctypes.byref(version))
    mend = f'pip install "cupy-cuda{min(version.value // 1000, 13)}x[ctk]"'
    require_module("cupy", mend)
    from tubelet.engine.backends.gpu import Gpu

    try:
        gpu = Gpu(device)
        with gpu.current():
            probe = gpu.empty((2,), "uint8")
            copy_all(gpu, [probe.address, probe.address + 1, 1])
            gpu.mark().synchronize()
    except Exception as error:  # CuPy's errors have no narrower base
        raise TubeletError(f"CuPy cannot use GPU {device} ({one_line(error)}); run: {mend}") from None
    return gpu


def one_line(error: object) -> str:
    return " ".join(str(error).split())[:300]
