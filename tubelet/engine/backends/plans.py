"""Builds TensorRT plans, and keeps them. One code path serves TensorRT 10.3 to 11."""

import hashlib
import logging
import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from filelock import FileLock

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import cache_folder
from tubelet.bundles.program import Axis, TensorSpec
from tubelet.engine.backends.base import Precision
from tubelet.engine.backends.probes import one_line
from tubelet.errors import TubeletError

PRECISIONS = ("fp16", "fp32", "int8")
MOST_ERRORS = 16
SMALLER_BATCHES = (4, 1)
# "No implementation" is what the builder says when every tactic needs more memory than there is.
TOO_LARGE = re.compile(
    r"out ?of ?memory|insufficient (\w+ )?(memory|workspace)|any implementation|volume", re.I
)
UNSUPPORTED_GPU = re.compile(r"SM ?\w+ is not supported|unsupported SM", re.I)

Loaded = TypeVar("Loaded")
logger = logging.getLogger(__name__)


@cache
def tensorrt_logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        """A call that fails returns None or False, and tells why only here."""

        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: deque[str] = deque(maxlen=MOST_ERRORS)

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.INTERNAL_ERROR, trt.ILogger.ERROR):
                self.errors.append(message)
                logger.info("TensorRT: %s", message)

    return Logger()


def last_error(trt: ModuleType) -> str:
    errors = tensorrt_logger(trt).errors
    return one_line(errors[-1]) if errors else "it gives no reason"


def plan_folder(card: str, version: str) -> Path:
    return cache_folder() / "plans" / re.sub(r"[^\w.]+", "-", f"{card} TensorRT {version}")


def profile_shapes(spec: TensorSpec, axes: Mapping[str, Axis]) -> list[tuple[int, ...]]:
    """An input's least, usual and largest shape."""
    return [
        tuple(getattr(axes[size], bound) if isinstance(size, str) else size for size in spec.shape)
        for bound in ("least", "usual", "most")
    ]


class Planner:
    """Makes a bundle's plans for one card and one version of TensorRT."""

    def __init__(self, trt: ModuleType, bundle: Bundle, precision: str, folder: Path) -> None:
        """folder: the cache of this card and version."""
        self._trt, self._bundle, self._precision = trt, bundle, precision
        self._folder = folder

    def path(self, stage: str) -> Path:
        """Named after all that the plan depends on, so a stale one is never found."""
        manifest, graph = self._bundle.manifest, self._bundle.graph_name(stage, self._precision)
        spec = manifest.stages[stage]
        weights = (
            manifest.detector.checksum if spec.uses_detector else "",
            manifest.checksums.get(self._bundle.weights.name),
        )
        shapes = [profile_shapes(each, manifest.axes) for each in spec.inputs]
        key = _digest(repr((manifest.checksums[graph], weights, shapes)).encode())[:16]
        return self._folder / f"{Path(graph).stem}.{key}.plan"

    def load(
        self, stage: str, loader: Callable[[bytes], Loaded | None], check: Callable[[Loaded], None]
    ) -> Loaded:
        """The stage's plan, through `loader`. One that is missing, damaged or does not load is built anew.

        check: raises if a new plan's results are wrong. Only a plan that passes is kept.
        """
        path = self.path(stage)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            # One lock for the folder: builds share the timing cache, and would spoil each other's timings.
            with FileLock(self._folder / "lock"):
                plan = _read(path)
                if plan and (loaded := loader(plan)) is not None:
                    return loaded
                if self._bundle.manifest.stages[stage].heavy:
                    logger.warning("building TensorRT plans, now for %s; this is done once for a card", stage)
                plan = self.build(stage)
                if (loaded := loader(plan)) is None:
                    raise TubeletError(
                        f"TensorRT cannot load its own plan of {stage} ({last_error(self._trt)}); "
                        "free some GPU memory"
                    )
                check(loaded)
                _write(path, plan)
                return loaded
        except OSError as error:
            raise TubeletError(
                f"{self._folder}: cannot be used as the cache of plans ({error.strerror}); "
                "set TUBELET_CACHE to a writable folder"
            ) from None

    def build(self, stage: str) -> bytes:
        """For the largest batch that there is memory for."""
        from tubelet.engine.backends.folding import folded

        graph, axes = self._bundle.graph(stage, self._precision), self._bundle.manifest.axes
        model, batch, errors = (
            folded(graph).SerializeToString(),
            axes["batch"],
            tensorrt_logger(self._trt).errors,
        )
        for most in (batch.most, *(size for size in SMALLER_BATCHES if size < batch.most)):
            errors.clear()
            smaller = replace(batch, usual=min(batch.usual, most), most=most)
            if plan := self._build(stage, model, {**axes, "batch": smaller}):
                if most < batch.most:
                    message = "for lack of GPU memory, %s takes %d frames at a time; delete %s to try again"
                    logger.warning(message, stage, most, self.path(stage))
                return plan
            if not (too_large := any(map(TOO_LARGE.search, errors))):
                break
        if cause := next(filter(UNSUPPORTED_GPU.search, errors), None):
            raise TubeletError(
                f"TensorRT {self._trt.__version__} does not support this GPU ({one_line(cause)}); "
                "choose another back end"
            )
        way_out = "free some GPU memory, or choose" if too_large else "choose"
        raise TubeletError(
            f"{graph}: TensorRT cannot build it ({last_error(self._trt)}); {way_out} another back end"
        )

    def _build(self, stage: str, model: bytes, axes: Mapping[str, Axis]) -> bytes | None:
        """The network is strongly typed: its precision is that of the graph, and no flag sets it."""
        trt = self._trt
        builder = trt.Builder(tensorrt_logger(trt))
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, tensorrt_logger(trt))
        if not parser.parse(model):
            cause = one_line(parser.get_error(0)) if parser.num_errors else last_error(trt)
            graph = self._bundle.graph(stage, self._precision)
            raise TubeletError(f"{graph}: TensorRT cannot parse it ({cause}); choose another back end")
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        config.clear_flag(trt.BuilderFlag.TF32)  # its 10 bits would round box coordinates to whole pixels
        for spec in self._bundle.manifest.stages[stage].inputs:
            profile.set_shape(spec.name, *profile_shapes(spec, axes))
        config.add_optimization_profile(profile)
        timings = self._folder / "timings"
        timing_cache = config.create_timing_cache(_read(timings) or b"")
        if timing_cache is not None:
            config.set_timing_cache(timing_cache, ignore_mismatch=False)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            return None
        if timing_cache is not None and (measured := timing_cache.serialize()) is not None:
            _write(timings, bytes(measured))
        return bytes(plan)


def write_plans(bundle: Bundle, precision: Precision = "auto", device: int = 0) -> list[Path]:
    """Write each dense stage's plan for this card beside its graph, as a plain file that `trtexec` loads."""
    from tubelet.engine.backends.tensorrt import TensorRtBackend

    backend, paths = TensorRtBackend(bundle, precision, device), []
    for stage, spec in bundle.manifest.stages.items():
        if not spec.kernel:
            paths.append((bundle.folder / bundle.graph_name(stage, backend.precision)).with_suffix(".plan"))
            backend.write_plan(stage, paths[-1])
    return paths


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read(path: Path) -> bytes | None:
    """None if it is missing or damaged: TensorRT may crash on a damaged file, or run it."""
    try:
        data = path.read_bytes()
        return data if path.with_suffix(".sha256").read_bytes() == _digest(data).encode() else None
    except FileNotFoundError:
        return None


def _write(path: Path, data: bytes) -> None:
    """The checksum goes last, so a write that is cut short reads as damage."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.with_suffix(".sha256").write_text(_digest(data))
