"""Times work on the GPU."""

import statistics
import time
import traceback

import torch

from tubelet import Engine, TubeletError
from tubelet.engine.backends.select import ON_GPU


def wall_ms(work, repeats=9):
    """The median time of work that waits for its own results, after two calls that warm up."""
    times = []
    for _ in range(2 + repeats):
        began = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times[2:])


def on_each_backend(part, bundle=None):
    """`part(engine)` by back end. The first that opens is the one that `auto` chooses."""
    results = {}
    for name in ON_GPU:
        try:
            engine = Engine(bundle, backend=name)
        except TubeletError as error:
            results[name] = {"not_run": str(error)}
        else:
            results.setdefault("default", name)
            results[name] = {"precision": engine.backend.precision, **attempt(part, engine)}
    return results if "default" in results else {**results, "error": "no back end opens"}


def eager_ms(work, calls=1, repeats=9):
    """The median time of a call, the gaps between its launches included."""
    work()
    times = []
    for _ in range(repeats):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / calls)
    return statistics.median(times)


def replayed_ms(work, calls=10):
    """The median time of a call inside a CUDA graph: the device's time alone."""
    work()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(calls):
            work()
    return eager_ms(graph.replay) / calls


def attempt(part, *arguments):
    """What `part` returns, to four digits, or its error: the other parts still run."""
    try:
        return rounded(part(*arguments))
    except Exception as error:
        traceback.print_exc()
        return {"error": repr(error)[:300]}


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
