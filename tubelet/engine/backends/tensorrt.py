"""The `tensorrt` back end: dense stages are TensorRT plans."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import StageSpec
from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.batch import StageCall, run_on_arrays
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.parity import check_parity
from tubelet.engine.backends.plans import PRECISIONS, Planner, plan_folder, tensorrt_logger
from tubelet.engine.backends.precision import choose_precision
from tubelet.engine.backends.probes import open_gpu, require_gpu, require_tensorrt
from tubelet.errors import TubeletError
from tubelet.kernels.arrays import DeviceArray

if TYPE_CHECKING:
    from tubelet.engine.backends.gpu import Gpu


class TensorRtBackend(GpuBackend):
    name = "tensorrt"

    def __init__(self, bundle: Bundle, precision: Precision = "auto", device: int = 0) -> None:
        self.precision = choose_precision(precision, PRECISIONS, "the tensorrt back end", bundle)
        require_gpu(device)
        self._trt, self._bundle = require_tensorrt(), bundle
        super().__init__(
            open_gpu(device), bundle.manifest.programs, bundle.manifest.axes, bundle.manifest.stages
        )
        folder = plan_folder(self.gpu.model, self._trt.__version__)
        self._planner = Planner(self._trt, bundle, self.precision, folder)
        self._runtime = self._trt.Runtime(tensorrt_logger(self._trt))

    def write_plan(self, stage: str, path: Path) -> None:
        with self._lock, self.gpu.current():
            self._open_dense(stage)
        shutil.copyfile(self._planner.path(stage), path)

    def _open_dense(self, stage: str) -> Callable[[], StageCall]:
        def contexts(engine: Any) -> Callable[[], StageCall]:
            return partial(_Context, self._trt, engine, self.gpu, self._bundle.manifest.stages[stage])

        def check(engine: Any) -> None:
            check_parity(
                self._bundle, stage, self.precision, partial(run_on_arrays, self.gpu, contexts(engine)())
            )

        return contexts(self._planner.load(stage, self._runtime.deserialize_cuda_engine, check))


class _Context:
    """An execution context. A CUDA graph captures its state, so each graph has its own."""

    def __init__(self, trt: ModuleType, engine: Any, gpu: "Gpu", stage: StageSpec) -> None:
        self._engine, self._gpu = engine, gpu
        # Left to itself, every context would take enough memory for the largest batch.
        self._context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        self._inputs = [spec.name for spec in stage.inputs]
        names = [f"{name}_out" for name in stage.outputs]
        self._outputs = {name: np.dtype(trt.nptype(engine.get_tensor_dtype(name))) for name in names}
        self._shapes: list[tuple[int, ...]] = []
        self._scratch: DeviceArray | None = None

    def __call__(self, *inputs: DeviceArray) -> Sequence[DeviceArray]:
        context = self._context
        if (shapes := [array.shape for array in inputs]) != self._shapes:
            self._reshape(shapes)
        outputs = [
            self._gpu.empty(tuple(context.get_tensor_shape(name)), dtype)
            for name, dtype in self._outputs.items()
        ]
        for name, array in zip([*self._inputs, *self._outputs], [*inputs, *outputs], strict=True):
            context.set_tensor_address(name, array.address)
        if not context.execute_async_v3(self._gpu.stream):
            raise TubeletError("TensorRT failed to run a plan; its own message is above")
        return outputs

    def _reshape(self, shapes: list[tuple[int, ...]]) -> None:
        self._shapes = []
        for name, shape in zip(self._inputs, shapes, strict=True):
            if not self._context.set_input_shape(name, shape):
                raise TubeletError(
                    f"{name}: shape {shape} is outside the bundle's axes; export it with wider ones"
                )
        size = self._context.update_device_memory_size_for_shapes()
        self._scratch = self._gpu.empty((size,), np.uint8)
        self._context.set_device_memory(self._scratch.address, size)
        self._shapes = shapes
