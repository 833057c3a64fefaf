"""The `torch` back end on a GPU: dense stages are the training modules, and need no TensorRT."""

import copy
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from tubelet.bundles.sessions import onnxruntime, open_session
from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.batch import StageCall
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.cuda import PROVIDER, run_bound
from tubelet.engine.backends.fused_inception import fuse_inception
from tubelet.engine.backends.modules import GraphModule, loaded, specs_of
from tubelet.engine.backends.precision import choose_precision
from tubelet.engine.backends.probes import open_gpu
from tubelet.kernels.arrays import DeviceArray
from tubelet.kernels.tensors import from_tensor, to_tensor
from tubelet.models.pipeline import Pipeline

logger = logging.getLogger(__name__)


class TorchCudaBackend(GpuBackend):
    name = "torch"

    def __init__(self, pipeline: Pipeline, precision: Precision = "auto", device: int = 0) -> None:
        """The pipeline's modules are copied to the GPU as they are needed, and left as they were."""
        self.precision = choose_precision(precision, ("fp16", "fp32"), "the torch back end")
        super().__init__(open_gpu(device), pipeline.programs, pipeline.axes, specs_of(pipeline))
        self._modules = {name: stage.module for name, stage in pipeline.stages.items()}
        self.on_host: set[str] = set()  # the stages that could not be put on the GPU
        self._device = torch.device("cuda", device)
        self._stream = torch.cuda.ExternalStream(self.gpu.stream, self._device)
        # Graphs can share working memory: they run in turn, and each one's outputs are copied out at once.
        self._graph_memory = torch.cuda.graph_pool_handle()

    def _open_dense(self, stage: str) -> Callable[[], StageCall]:
        device, stream, module = self._device, self._stream, self._modules[stage]
        if isinstance(module, GraphModule) and (session := self._on_gpu(stage, module)):
            return lambda: partial(run_bound, session, "cuda", self.gpu.index)
        module = loaded(module if stage in self.on_host else copy.deepcopy(module)).to(device)
        if self._stages[stage].heavy and self.precision == "fp16":
            fuse_inception(module, torch.float16)
            module.half()
        torch.cuda.current_stream(device).synchronize()

        def call(*inputs: DeviceArray) -> list[DeviceArray]:
            with torch.cuda.stream(stream), torch.no_grad():
                return [from_tensor(output) for output in module(*[to_tensor(x, device) for x in inputs])]

        return lambda: call

    def _on_gpu(self, stage: str, module: GraphModule) -> Any:
        """PyTorch cannot run an ONNX graph, so onnxruntime-gpu does. Without it, None."""
        if PROVIDER in onnxruntime.get_available_providers():
            options = {"device_id": str(self.gpu.index), "user_compute_stream": str(self.gpu.stream)}
            session = open_session(module.graph(self.precision), [(PROVIDER, options)])
            if PROVIDER in session.get_providers():
                return session
        if not self.on_host:
            logger.warning(
                "stage %s runs on the CPU, since PyTorch cannot run an ONNX graph; for the GPU, run: "
                'pip install ".[tensorrt]"',
                stage,
            )
        self.on_host.add(stage)
        return None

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
