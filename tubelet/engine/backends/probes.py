"""Finds out what this machine can run. Each `require_` raises an error that says why not, and the way out."""

import importlib
import platform
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from tubelet.engine.backends import driver
from tubelet.engine.backends.driver import gpu_names
from tubelet.errors import TubeletError
from tubelet.kernels.copies import copy_all

if TYPE_CHECKING:
    from tubelet.engine.backends.gpu import Gpu

OLDEST_TENSORRT = (10, 3)
JETSON = Path("/etc/nv_tegra_release")
OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")
DRIVER_MEND = (
    "check `nvidia-smi` and this user's groups (video, render), reboot if the driver was upgraded, "
    "or choose the cpu back end"
)


class NotInstalledError(TubeletError):
    """A back end's package is absent, so nobody expects it to run."""


def install_advice(package: str, device: int) -> str:
    """How to get "cupy", "tensorrt" or "onnxruntime-gpu" for this driver and GPU."""
    cuda = driver.cuda_version(device)
    if cuda < 12:
        return "upgrade NVIDIA's driver to one for CUDA 12 or later"
    if JETSON.exists():
        return {
            "cupy": f"run: pip install cupy-cuda{cuda}x",
            "tensorrt": "use JetPack's, in an environment made with --system-site-packages",
        }.get(package, "on a Jetson, choose the tensorrt back end")
    if package == "cupy":
        return f'run: pip install "cupy-cuda{cuda}x[ctk]", after removing any other CuPy'
    if package == "tensorrt":
        return f'run: pip install "tensorrt-cu{cuda}<12", after removing any other TensorRT'
    if cuda < 13:
        return "its current release needs CUDA 13, which this driver or GPU lacks; choose another back end"
    # The two packages share their files, and the one that is installed last wins.
    return 'run: pip install ".[cuda]" && pip install --force-reinstall --no-deps onnxruntime-gpu'


def require_gpu(device: int) -> None:
    if error := driver.start_error():
        raise TubeletError(f"{error}; {DRIVER_MEND}")
    count = len(gpu_names())
    if not count:
        cause = "the driver finds none" if driver.library() else "its driver is not installed"
        raise TubeletError(f"no NVIDIA GPU ({cause}); check `nvidia-smi`, or choose the cpu back end")
    if not 0 <= device < count:
        raise TubeletError(f"there is no GPU {device}; choose a device from 0 to {count - 1}")


def require_module(name: str, mend: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            raise NotInstalledError(f"{name} is not installed; {mend}") from None
        raise TubeletError(f"{name} does not load ({one_line(error)}); {mend}") from None


def require_tensorrt(device: int = 0) -> ModuleType:
    mend = install_advice("tensorrt", device)
    tensorrt = require_module("tensorrt", mend)
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < OLDEST_TENSORRT:
        mend = "upgrade to JetPack 6.2" if JETSON.exists() else mend
        raise TubeletError(f"TensorRT {tensorrt.__version__} is older than 10.3; {mend}")
    return tensorrt


def require_onnxruntime_gpu(device: int = 0) -> None:
    from tubelet.bundles.sessions import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        mend = install_advice("onnxruntime-gpu", device)
        raise NotInstalledError(f"onnxruntime-gpu is missing, or onnxruntime overwrote it; {mend}")


def require_onnxruntime() -> None:
    """Some releases abort on import where Arm cores are offline, so there another process tries first."""
    offline = OFFLINE_CORES.read_text().strip() if OFFLINE_CORES.exists() else ""
    if platform.machine() != "aarch64" or not offline:
        return
    command = [sys.executable, "-c", "import tubelet.bundles.sessions"]
    if subprocess.run(command, capture_output=True, check=False).returncode < 0:
        raise TubeletError(
            f"this onnxruntime crashes while cores are offline, and cores {offline} are; "
            "on a Jetson, choose a power mode that has them all with `sudo nvpmodel -m`"
        )


def require_torch(on_gpu: bool) -> None:
    mend = 'run: pip install ".[torch]"'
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
    mend = install_advice("cupy", device)
    require_module("cupy", mend)
    from tubelet.engine.backends.gpu import Gpu

    try:
        gpu = Gpu(device)
        with gpu.current():
            probe = gpu.empty((2,), "uint8")
            copy_all(gpu, [probe.address, probe.address + 1, 1])
            gpu.mark().synchronize()
    except Exception as error:  # CuPy's errors have no narrower base
        raise TubeletError(f"CuPy cannot use GPU {device} ({one_line(error)}); {mend}") from None
    return gpu


def one_line(error: object) -> str:
    return " ".join(str(error).split())[:300]
