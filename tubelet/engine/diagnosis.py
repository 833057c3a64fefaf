"""What is installed, and which back ends work here."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import get_args

from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends.base import BackendName
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.driver import gpu_names
from tubelet.engine.backends.select import ON_GPU, open_backend
from tubelet.errors import TubeletError

PACKAGES = ("av", "cupy", "numpy", "onnx", "onnxruntime", "pycuda", "tensorrt", "torch", "tubelet")


@dataclass(frozen=True)
class Finding:
    backend: str
    works: bool
    detail: str  # where and how it runs, or why not and the way out
    on_gpu: bool = False


def installed() -> dict[str, str]:
    """Versions by name. A package's variants, such as onnxruntime-gpu, count too."""
    found = {
        (each.metadata["Name"] or "").lower().replace("_", "-"): each.version
        for each in metadata.distributions()
    }
    packages = {name: found[name] for name in sorted(found) if name.split("-")[0] in PACKAGES}
    gpus = {f"GPU {index}": name for index, name in enumerate(gpu_names())}
    return {
        "Python": f"{platform.python_version()} on {platform.machine()}",
        **packages,
        **(gpus or {"GPU": "none"}),
    }


def try_backends(bundle: Bundle, device: int = 0) -> Iterator[Finding]:
    """Opens each back end, which on a GPU runs a kernel, and for TensorRT a plan. Nothing is fetched."""
    for name in get_args(BackendName)[1:]:
        try:
            backend = open_backend(bundle, name, device=device)
        except TubeletError as error:
            yield Finding(name, False, str(error).removeprefix(f"back end {name}: "))
        else:
            place = backend.gpu.model if isinstance(backend, GpuBackend) else "the CPU"
            yield Finding(name, True, f"{backend.precision} on {place}", isinstance(backend, GpuBackend))


def automatic_choice(findings: list[Finding]) -> str:
    working = {finding.backend for finding in findings if finding.on_gpu}
    return next((name for name in ON_GPU if name in working), "cpu")
