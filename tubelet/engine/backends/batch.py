"""A program's buffers on the GPU for one set of shapes, and the copies into and out of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.program import Program, run_steps
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.copies import copy_all

if TYPE_CHECKING:
    from tubelet.engine.backends.gpu import Gpu

ALIGNMENT = 16  # bytes; the copy kernel is slower without it

StageCall = Callable[..., Sequence[DeviceArray]]
Request = Mapping[str, Any]


class Batch:
    """Each request takes one entry of every buffer."""

    def __init__(
        self, gpu: "Gpu", program: Program, inputs: dict[str, DeviceArray], calls: Sequence[StageCall]
    ) -> None:
        """calls: one for each step."""
        self._gpu, self._program, self._inputs = gpu, program, inputs
        self._steps = [replace(step, stage=str(i)) for i, step in enumerate(program.steps)]
        self._calls = calls
        self._tensors: dict[str, DeviceArray] = {}
        self._written: list[Sequence[DeviceArray]] = []

    def stack(self, requests: Sequence[Request]) -> object:
        """Copy the requests in with one launch. Keep what this returns until the device is done."""
        copies: list[int] = []
        uploads: list[tuple[int, NDArray[Any]]] = []
        for name, buffer in self._inputs.items():
            target, size = buffer.address, buffer.nbytes // buffer.shape[0]
            for request in requests:
                value = request[name]
                if type(value) is DeviceArray:
                    copies += target, value.address, size
                else:
                    uploads.append((target, np.ascontiguousarray(value, buffer.dtype)))
                target += size
        staged = None
        if uploads:
            starts = [0, *accumulate(-(-value.nbytes // ALIGNMENT) * ALIGNMENT for _, value in uploads)]
            source, staged = self._gpu.pinned(starts[-1])
            for (target, value), start in zip(uploads, starts, strict=False):
                staged[start : start + value.nbytes] = np.frombuffer(value, np.uint8)
                copies += target, source + start, value.nbytes
        copy_all(self._gpu, copies)
        return staged

    def compute(self) -> None:
        """Enqueue the steps. A tensor is freed once another takes its name."""
        self._compute(self._calls)

    def compute_for_capture(self) -> None:
        """The same, but all that they write stays allocated, since a CUDA graph will write it again."""

        def keep(call: StageCall, *inputs: DeviceArray) -> Sequence[DeviceArray]:
            self._written.append(call(*inputs))
            return self._written[-1]

        self._compute([partial(keep, call) for call in self._calls])

    def _compute(self, calls: Sequence[StageCall]) -> None:
        self._tensors, self._written = {}, []
        stages = {str(i): call for i, call in enumerate(calls)}
        self._tensors = run_steps(self._steps, stages, {"image": None, **self._inputs})

    def unstack(self, answers: Sequence[dict[str, Any]]) -> dict[str, NDArray[Any]]:
        """Copy the outputs to new memory, and put them in `answers`.

        Returns the results of the whole batch in pinned memory, to be read once the device is done.
        """
        count, copies = len(answers), []
        outputs, results = [], {}
        for name in self._program.outputs:
            tensor = self._tensors[name]
            copy = self._gpu.empty((count, *tensor.shape[1:]), tensor.dtype)
            copies += [copy.address, tensor.address, copy.nbytes]
            outputs.append((name, copy))
        for name in self._program.results:
            tensor = self._tensors[name]
            address, memory = self._gpu.pinned(tensor.nbytes // tensor.shape[0] * count)
            copies += [address, tensor.address, memory.size]
            results[name] = memory.view(tensor.dtype).reshape(count, *tensor.shape[1:])
        copy_all(self._gpu, copies)
        for name, copy in outputs:
            address, size, shape, dtype = copy.address, copy.nbytes // count, (1, *copy.shape[1:]), copy.dtype
            for answer in answers:
                answer[name] = DeviceArray(address, shape, dtype, copy)
                address += size
        return results


def run_on_arrays(gpu: "Gpu", call: StageCall, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
    """One call of a stage, from NumPy arrays to NumPy arrays."""
    arrays = upload(gpu, inputs)
    return download(gpu, call(*arrays))


def upload(gpu: "Gpu", values: Sequence[NDArray[Any]]) -> list[DeviceArray]:
    arrays = [gpu.empty(value.shape, value.dtype) for value in values]
    staged = [gpu.pinned(value.nbytes) for value in values]
    for array, value, (address, memory) in zip(arrays, values, staged, strict=True):
        memory[:] = np.frombuffer(value.tobytes(), np.uint8)
        copy_all(gpu, [array.address, address, array.nbytes])
    gpu.mark().synchronize()
    return arrays


def download(gpu: "Gpu", arrays: Sequence[DeviceArray]) -> list[NDArray[Any]]:
    staged = [gpu.pinned(array.nbytes) for array in arrays]
    for array, (address, _) in zip(arrays, staged, strict=True):
        copy_all(gpu, [address, array.address, array.nbytes])
    gpu.mark().synchronize()
    return [
        memory.view(a.dtype).reshape(a.shape).copy() for a, (_, memory) in zip(arrays, staged, strict=True)
    ]
