"""The `cuda` back end: dense stages run on onnxruntime-gpu, bound to buffers that stay on the device."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import onnxruntime, open_session
from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.batch import StageCall
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.precision import choose_precision
from tubelet.engine.backends.probes import install_advice, open_gpu, require_gpu, require_onnxruntime_gpu
from tubelet.errors import TubeletError
from tubelet.kernels.arrays import DeviceArray

PROVIDER = "CUDAExecutionProvider"


class CudaBackend(GpuBackend):
    name = "cuda"
    captures = False  # ONNX Runtime allocates, and works on the host, in the middle of a run

    def __init__(self, bundle: Bundle, precision: Precision = "auto", device: int = 0) -> None:
        self.precision = choose_precision(precision, ("fp16", "fp32"), "the cuda back end", bundle)
        require_gpu(device)
        require_onnxruntime_gpu(device)
        super().__init__(
            open_gpu(device), bundle.manifest.programs, bundle.manifest.axes, bundle.manifest.stages
        )
        self._bundle = bundle
        if hasattr(onnxruntime, "preload_dlls"):  # finds CUDA and cuDNN where pip put them
            onnxruntime.preload_dlls()
        # Whether the provider's libraries load shows only when a session is made.
        stages = bundle.manifest.stages
        self._session(min(stages, key=lambda name: (stages[name].uses_detector, stages[name].heavy)))

    def _open_dense(self, stage: str) -> Callable[[], StageCall]:
        call = partial(run_bound, self._session(stage), "cuda", self.gpu.index)
        return lambda: call

    def _session(self, stage: str) -> Any:
        options: Mapping[str, str] = {
            "device_id": str(self.gpu.index),
            "user_compute_stream": str(self.gpu.stream),
            "cudnn_conv_algo_search": "HEURISTIC",  # a search would run again for each new batch size
            "use_tf32": "0",  # its 10 bits would round box coordinates to whole pixels
        }
        session = open_session(self._bundle.graph(stage, self.precision), [(PROVIDER, options)])
        if PROVIDER not in session.get_providers():  # it gives a CPU session, and no error
            mend = install_advice("onnxruntime-gpu", self.gpu.index)
            raise TubeletError(f"onnxruntime-gpu cannot load CUDA or cuDNN; {mend}")
        return session


def run_bound(session: Any, place: str, device: int, *inputs: DeviceArray) -> Sequence[DeviceArray]:
    """Run on the inputs where they lie. ONNX Runtime allocates the outputs, in the same place."""
    binding = session.io_binding()
    for spec, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_input(spec.name, place, device, array.dtype.type, array.shape, array.address)
    for spec in session.get_outputs():
        binding.bind_output(spec.name, place, device)
    session.run_with_iobinding(binding)
    return [
        DeviceArray(
            value.data_ptr(), tuple(value.shape()), _dtype(value.data_type()), (value, binding, session)
        )
        for value in binding.get_outputs()
    ]


def _dtype(name: str) -> np.dtype[Any]:
    element = name.removeprefix("tensor(").removesuffix(")")
    return np.dtype("float32" if element == "float" else element)
