"""The `torch` back end on a GPU: dense stages are the training modules, and need no TensorRT."""

import copy
from collections.abc import Callable

import torch

from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.batch import StageCall
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.modules import loaded, specs_of
from tubelet.engine.backends.precision import choose_precision
from tubelet.engine.backends.probes import open_gpu
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.tensors import from_tensor, to_tensor
from tubelet.models.pipeline import Pipeline


class TorchCudaBackend(GpuBackend):
    name = "torch"

    def __init__(self, pipeline: Pipeline, precision: Precision = "auto", device: int = 0) -> None:
        """The pipeline's modules are copied to the GPU as they are needed, and left as they were."""
        self.precision = choose_precision(precision, ("fp16", "fp32"), "the torch back end")
        super().__init__(open_gpu(device), pipeline.programs, pipeline.axes, specs_of(pipeline))
        self._modules = {name: stage.module for name, stage in pipeline.stages.items()}
        self._device = torch.device("cuda", device)
        self._stream = torch.cuda.ExternalStream(self.gpu.stream, self._device)
        # Graphs can share working memory: they run in turn, and each one's outputs are copied out at once.
        self._graph_memory = torch.cuda.graph_pool_handle()

    def _open_dense(self, stage: str) -> Callable[[], StageCall]:
        device, stream = self._device, self._stream
        module = loaded(copy.deepcopy(self._modules[stage])).to(device)
        if self._stages[stage].heavy and self.precision == "fp16":
            module.half()
        torch.cuda.current_stream(device).synchronize()

        def call(*inputs: DeviceArray) -> list[DeviceArray]:
            with torch.cuda.stream(stream), torch.no_grad():
                return [from_tensor(output) for output in module(*[to_tensor(x, device) for x in inputs])]

        return lambda: call

    def _capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """PyTorch must capture for itself, so that its allocator leaves the graph's memory alone."""
        graph, stream = torch.cuda.CUDAGraph(), self._stream
        with torch.cuda.stream(stream):
            graph.capture_begin(pool=self._graph_memory, capture_error_mode="relaxed")
            try:
                work()
            finally:
                graph.capture_end()

        def replay() -> None:
            with torch.cuda.stream(stream):
                graph.replay()

        return replay
