"""ONNX Runtime sessions. Import `onnxruntime` from here, so that its telemetry is off."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tubelet.bundles.manifest import MEND
from tubelet.errors import TubeletError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, when the library loads

import onnxruntime

CPU = ("CPUExecutionProvider",)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(
    graph: Path,
    providers: Sequence[Any] = CPU,
    threads: int = 1,
    settings: Mapping[str, str] | None = None,
    mend: str = MEND,
) -> onnxruntime.InferenceSession:
    """A session that never falls back to another provider while it runs.

    threads: 1 runs on the caller's thread, 0 on one thread a physical core; settings: session config entries.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # a failure is raised, so it need not be printed too
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan and a block of memory for each size of input
    # Threads that spin while they wait would take the cores of the next stage and of the decoder.
    for key, value in {"session.intra_op.allow_spinning": "0", **(settings or {})}.items():
        options.add_session_config_entry(key, value)
    try:
        return _open(graph, options, providers)
    except Exception as error:  # ONNX Runtime's errors have no narrower base
        cause = " ".join(str(error).split())
        raise TubeletError(f"{graph}: ONNX Runtime cannot load it ({cause}); {mend}") from None


def _open(graph: Path, options: Any, providers: Sequence[Any]) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except RuntimeError as error:
        if "use_per_session_threads" not in str(error):
            raise
    # The host program has made a global thread pool, which every session must then join.
    options.use_per_session_threads = False
    return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
