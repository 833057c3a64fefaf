"""Builds TensorRT plans, and keeps them. One code path serves TensorRT 10.3 to 11."""

import hashlib
import logging
import re
from collections.abc import Callable, Mapping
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

Loaded = TypeVar("Loaded")
logger = logging.getLogger(__name__)


@cache
def tensorrt_logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.ERROR)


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
                logger.warning("building a TensorRT plan for %s; this is done once for each card", stage)
                plan = self.build(stage)
                if (loaded := loader(plan)) is None:
                    raise TubeletError(f"TensorRT cannot load its own plan of {stage}; free some GPU memory")
                check(loaded)
                _write(path, plan)
                return loaded
        except OSError as error:
            raise TubeletError(
                f"{self._folder}: cannot be used as the cache of plans ({error.strerror}); "
                "set TUBELET_CACHE to a writable folder"
            ) from None

    def build(self, stage: str) -> bytes:
        """The network is strongly typed: its precision is that of the graph, and no flag sets it."""
        trt, graph = self._trt, self._bundle.graph(stage, self._precision)
        builder = trt.Builder(tensorrt_logger(trt))
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, tensorrt_logger(trt))
        if not parser.parse_from_file(str(graph)):
            cause = one_line(parser.get_error(0)) if parser.num_errors else "it gives no reason"
            raise TubeletError(f"{graph}: TensorRT cannot parse it ({cause}); choose another back end")
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        config.clear_flag(trt.BuilderFlag.TF32)  # its 10 bits would round box coordinates to whole pixels
        for spec in self._bundle.manifest.stages[stage].inputs:
            profile.set_shape(spec.name, *profile_shapes(spec, self._bundle.manifest.axes))
        config.add_optimization_profile(profile)
        timings = self._folder / "timings"
        timing_cache = config.create_timing_cache(_read(timings) or b"")
        if timing_cache is not None:
            config.set_timing_cache(timing_cache, ignore_mismatch=False)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise TubeletError(
                f"{graph}: TensorRT cannot build it; free some GPU memory, or choose another back end"
            )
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
