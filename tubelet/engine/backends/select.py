"""Chooses and opens a back end."""

import logging
from typing import get_args

from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends import driver, probes
from tubelet.engine.backends.base import Backend, BackendName, Precision
from tubelet.errors import TubeletError

# Best first. `cuda` is last because it alone replays no CUDA graphs.
ON_GPU: tuple[BackendName, ...] = ("tensorrt", "torch", "cuda")

logger = logging.getLogger(__name__)


def open_backend(
    bundle: Bundle,
    name: BackendName = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    device: int = 0,
) -> Backend:
    """A back end that is named either opens or raises. "auto" takes the best that opens.

    threads: for a back end on the CPU; device: which GPU.
    """
    for option, value, valid in (("backend", name, BackendName), ("precision", precision, Precision)):
        if value not in get_args(valid):
            raise TubeletError(f"{option} {value!r}: unknown; choose from {', '.join(get_args(valid))}")
    if device:
        probes.require_gpu(device)
    if name in ("auto", "torch") and (fault := driver.start_error()):
        logger.warning("%s, so the CPU runs; %s", fault, probes.DRIVER_MEND)
    if name != "auto":
        try:
            return _open(bundle, name, precision, threads, device)
        except TubeletError as error:
            raise TubeletError(f"back end {name}: {error}") from None
    if probes.gpu_names():
        for candidate in ON_GPU:
            try:
                return _open(bundle, candidate, precision, threads, device)
            except TubeletError as error:
                level = logging.INFO if isinstance(error, probes.NotInstalledError) else logging.WARNING
                logger.log(level, "back end %s is passed over: %s", candidate, error)
        logger.warning("no back end can use the GPU, so the CPU runs; `tubelet doctor` says why")
    return _open(bundle, "cpu", precision, threads, device)


def _open(
    bundle: Bundle, name: BackendName, precision: Precision, threads: int | None, device: int
) -> Backend:
    if name == "cpu":
        from tubelet.engine.backends.cpu import CpuBackend

        return CpuBackend(bundle, precision, threads)
    if name == "tensorrt":
        from tubelet.engine.backends.tensorrt import TensorRtBackend

        return TensorRtBackend(bundle, precision, device)
    if name == "cuda":
        from tubelet.engine.backends.cuda import CudaBackend

        return CudaBackend(bundle, precision, device)
    on_gpu = bool(probes.gpu_names())
    probes.require_torch(on_gpu)
    from tubelet.engine.backends.modules import pipeline_of
    from tubelet.engine.backends.torch import TorchBackend
    from tubelet.engine.backends.torch_cuda import TorchCudaBackend

    pipeline = pipeline_of(bundle)
    return (
        TorchCudaBackend(pipeline, precision, device)
        if on_gpu
        else TorchBackend(pipeline, precision, threads)
    )
