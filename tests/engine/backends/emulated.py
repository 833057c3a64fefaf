"""The GPU back ends' shared logic on a CPU: real launchers and kernels, with graphs as lists of calls."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from tests.kernels.emulation import CpuQueue, from_numpy, to_numpy
from tubelet.bundles.sessions import open_session
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.cuda import run_bound
from tubelet.engine.backends.modules import loaded, specs_of


class EmulatedGpu(CpuQueue):
    total_bytes = 1 << 40
    current = nullcontext
    model, index, stream = "emulated", 0, 0
    capture_error = _graph = None

    def used_bytes(self):
        return 0

    def pinned(self, size):
        array = self.empty((size,), np.uint8)
        return array.address, to_numpy(array)

    def mark(self):
        return SimpleNamespace(done=True, synchronize=lambda: None)

    def borrow(self, image):
        return image, None

    def receive(self, frames):
        return [from_numpy(frame) for frame, _ in frames]

    def launch(self, launch):
        self.enqueue(partial(super().launch, launch))

    def enqueue(self, work):
        if self._graph is None:
            work()
        else:
            self._graph.append(work)

    def capture(self, work):
        graph = self._graph = []
        try:
            work()
        finally:
            self._graph = None
        if self.capture_error:
            raise self.capture_error
        return lambda: [node() for node in graph]


class EmulatedBackend(GpuBackend):
    name, precision = "emulated", "fp32"

    def __init__(self, pipeline):
        super().__init__(EmulatedGpu(), pipeline.programs, pipeline.axes, specs_of(pipeline))
        self._pipeline = pipeline

    def _open_dense(self, stage):
        module = loaded(self._pipeline.stages[stage].module)
        return lambda: _Dense(self.gpu, module)


class BoundBackend(GpuBackend):
    """A bundle's graphs through the `cuda` back end's binding, with the CPU provider."""

    name, precision, captures = "bound", "fp32", False

    def __init__(self, bundle):
        manifest, self._bundle = bundle.manifest, bundle
        super().__init__(EmulatedGpu(), manifest.programs, manifest.axes, manifest.stages)

    def _open_dense(self, stage):
        call = partial(run_bound, open_session(self._bundle.graph(stage, "fp32")), "cpu", 0)
        return lambda: call


class _Dense:
    def __init__(self, gpu, module):
        self._gpu, self._module, self._layouts = gpu, module, {}

    def __call__(self, *inputs):
        @torch.no_grad()
        def compute():
            return [y.numpy() for y in self._module(*[torch.from_numpy(to_numpy(x)) for x in inputs])]

        shapes = tuple(x.shape for x in inputs)
        if shapes not in self._layouts:  # a capture's inputs hold nothing yet, but it follows a plain run
            self._layouts[shapes] = [(y.shape, y.dtype) for y in compute()]
        outputs = [self._gpu.empty(*layout) for layout in self._layouts[shapes]]
        self._gpu.enqueue(
            lambda: [np.copyto(to_numpy(to), y) for to, y in zip(outputs, compute(), strict=True)]
        )
        return outputs
