"""Runs a TensorRT plan on arrays that are on the GPU."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tubelet.bundles.manifest import StageSpec
from tubelet.engine.backends.plans import last_error
from tubelet.errors import TubeletError
from tubelet.kernels.arrays import DeviceArray

if TYPE_CHECKING:
    from tubelet.engine.backends.gpu import Gpu


class Context:
    """An execution context. A CUDA graph captures its state, so each graph has its own."""

    def __init__(self, trt: ModuleType, engine: Any, gpu: "Gpu", stage: StageSpec) -> None:
        self._trt, self._engine, self._gpu = trt, engine, gpu
        # Left to itself, every context would take enough memory for the largest batch.
        self._context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if self._context is None:
            raise TubeletError(f"TensorRT cannot make a context ({last_error(trt)}); free some GPU memory")
        self._inputs = [spec.name for spec in stage.inputs]
        names = [f"{name}_out" for name in stage.outputs]
        self._outputs = {name: np.dtype(trt.nptype(engine.get_tensor_dtype(name))) for name in names}
        self._shapes: list[tuple[int, ...]] = []
        self._scratch: DeviceArray | None = None
        self._known: dict[str, tuple[int, ...]] = {}  # the shapes of the outputs that the inputs' shapes give
        self._allocator: Any = None  # for the others

    def __call__(self, *inputs: DeviceArray) -> Sequence[DeviceArray]:
        if (shapes := [array.shape for array in inputs]) != self._shapes:
            self._reshape(shapes)
        arrays = dict(zip(self._inputs, inputs, strict=True))
        arrays |= {name: self._gpu.empty(shape, self._outputs[name]) for name, shape in self._known.items()}
        for name, array in arrays.items():
            self._context.set_tensor_address(name, array.address)
        if not self._context.execute_async_v3(self._gpu.stream):
            raise TubeletError(
                f"TensorRT cannot run a plan ({last_error(self._trt)}); choose another back end"
            )
        return [arrays.get(name) or self._allocator.take(name, kind) for name, kind in self._outputs.items()]

    def _reshape(self, shapes: list[tuple[int, ...]]) -> None:
        context, self._shapes = self._context, []
        for name, shape in zip(self._inputs, shapes, strict=True):
            if not context.set_input_shape(name, shape):
                raise TubeletError(
                    f"{name}: shape {shape} is outside the bundle's axes; export it with wider ones"
                )
        outputs = {name: tuple(context.get_tensor_shape(name)) for name in self._outputs}
        self._known = {name: shape for name, shape in outputs.items() if -1 not in shape}
        for name in outputs.keys() - self._known.keys():
            self._allocator = self._allocator or _allocator(self._trt, self._gpu)
            context.set_output_allocator(name, self._allocator)
        size = context.update_device_memory_size_for_shapes()
        self._scratch = self._gpu.empty((size,), np.uint8)
        context.set_device_memory(self._scratch.address, size)
        self._shapes = shapes


def _allocator(trt: ModuleType, gpu: "Gpu") -> Any:
    """For outputs whose size TensorRT learns as it runs, as of a model that does its own NMS."""
    memory: dict[str, DeviceArray] = {}
    shapes: dict[str, tuple[int, ...]] = {}

    class Allocator(trt.IOutputAllocator):  # type: ignore[name-defined]
        def reallocate_output_async(self, name: str, old: int, size: int, alignment: int, stream: int) -> int:
            memory[name] = gpu.empty((size,), np.uint8)
            return memory[name].address

        def notify_shape(self, name: str, shape: Sequence[int]) -> None:
            shapes[name] = tuple(shape)

        def take(self, name: str, dtype: np.dtype[Any]) -> DeviceArray:
            return DeviceArray(memory[name].address, shapes[name], dtype, memory[name])

    return Allocator()
