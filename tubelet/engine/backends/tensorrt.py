"""The `tensorrt` back end: dense stages are TensorRT plans."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.batch import StageCall, run_on_arrays
from tubelet.engine.backends.batching import GpuBackend, no_collection
from tubelet.engine.backends.contexts import Context
from tubelet.engine.backends.parity import check_parity
from tubelet.engine.backends.plans import PRECISIONS, Planner, last_error, plan_folder, tensorrt_logger
from tubelet.engine.backends.precision import choose_precision
from tubelet.engine.backends.probes import install_advice, one_line, open_gpu, require_gpu, require_tensorrt
from tubelet.errors import TubeletError
from tubelet.kernels.arrays import DeviceArray


class TensorRtBackend(GpuBackend):
    name = "tensorrt"

    def __init__(self, bundle: Bundle, precision: Precision = "auto", device: int = 0) -> None:
        self.precision = choose_precision(precision, PRECISIONS, "the tensorrt back end", bundle)
        require_gpu(device)
        self._trt, self._bundle = require_tensorrt(device), bundle
        super().__init__(
            open_gpu(device), bundle.manifest.programs, bundle.manifest.axes, bundle.manifest.stages
        )
        folder = plan_folder(self.gpu.model, self._trt.__version__)
        self._planner = Planner(self._trt, bundle, self.precision, folder)
        self._engines: dict[str, Any] = {}
        try:
            with self.gpu.current():
                self._runtime = self._trt.Runtime(tensorrt_logger(self._trt))
                self._try_out()
        except TypeError:  # how its constructors say that CUDA did not start
            raise TubeletError(
                f"TensorRT {self._trt.__version__} cannot start CUDA ({last_error(self._trt)}); "
                f"{install_advice('tensorrt', device)}"
            ) from None
        except (RuntimeError, MemoryError) as error:
            raise TubeletError(
                f"TensorRT cannot run a small stage as a CUDA graph ({one_line(error)}); "
                "choose another back end"
            ) from None

    def _try_out(self) -> None:
        """Build, run and capture the smallest stage: a GPU that is too old fails no sooner than that."""
        bundle = self._bundle
        light = [name for name, spec in self._stages.items() if not (spec.kernel or spec.heavy)]
        light.sort(key=lambda name: bundle.file(bundle.graph_name(name, "fp32")).stat().st_size)
        stage = next(filter(self._capturable, light))
        call = self._open_dense(stage)()

        def replayed(*inputs: DeviceArray) -> Sequence[DeviceArray]:
            outputs: list[DeviceArray] = []
            plain = call(*inputs)  # kept, so that the graph does not find its answer in reused memory
            with no_collection():
                replay = self._capture(lambda: outputs.extend(call(*inputs)))
            replay()
            self.gpu.mark().synchronize()
            del plain
            return outputs

        check_parity(bundle, stage, self.precision, partial(run_on_arrays, self.gpu, replayed))

    def write_plan(self, stage: str, path: Path) -> None:
        with self._lock, self.gpu.current():
            self._open_dense(stage)
        shutil.copyfile(self._planner.path(stage), path)

    def _open_dense(self, stage: str) -> Callable[[], StageCall]:
        def contexts(engine: Any) -> Callable[[], StageCall]:
            return partial(Context, self._trt, engine, self.gpu, self._bundle.manifest.stages[stage])

        def check(engine: Any) -> None:
            check_parity(
                self._bundle, stage, self.precision, partial(run_on_arrays, self.gpu, contexts(engine)())
            )

        if stage not in self._engines:
            self._engines[stage] = self._planner.load(stage, self._runtime.deserialize_cuda_engine, check)
        return contexts(self._engines[stage])

    def _largest_batch(self, stage: str) -> int:
        """A plan may have been built for less than the bundle allows."""
        if stage not in self._engines:
            return super()._largest_batch(stage)
        _, _, largest = self._engines[stage].get_tensor_profile_shape(self._stages[stage].inputs[0].name, 0)
        return int(largest[0])

    def _capturable(self, stage: str) -> bool:
        from tubelet.engine.backends.operators import uncapturable

        return not uncapturable(self._bundle.file(self._bundle.graph_name(stage, self.precision)))
