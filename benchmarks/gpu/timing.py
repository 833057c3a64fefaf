"""Times work on the GPU with CUDA events."""

import statistics
import traceback

import torch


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


def captured(work, calls=1):
    """A CUDA graph of `work`, and what it returns, which each replay overwrites."""
    work()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(calls):
            result = work()
    return graph, result


def replayed_ms(work, calls=10):
    """The median time of a call inside a CUDA graph: the device's time alone."""
    graph, _ = captured(work, calls)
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
