"""Runs the GPU tests and benchmarks, and writes one results file."""

import argparse
import contextlib
import importlib
import json
import multiprocessing
import os
import signal
import sys
import time
import traceback
from importlib import metadata
from pathlib import Path

# A section is a module of this package with `measure() -> dict`. The number is its limit in seconds.
SECTIONS = {
    "streams": 1800,  # these three build TensorRT's plans on their first run
    "paper": 1800,
    "tests": 1800,
    "kernels": 60,
    "sanitizer": 90,
}
RESULTS = Path(__file__).parents[1] / "results/gpu.json"
PACKAGES = ("cupy", "numpy", "onnxruntime", "tensorrt", "torch")


def measure(name, answer):
    os.setpgrp()  # so that what it starts can be ended with it
    try:
        answer.send(importlib.import_module(f"benchmarks.gpu.{name}").measure())
    except Exception:
        traceback.print_exc()
        answer.send({"error": traceback.format_exc(limit=0).strip()})


def in_own_process(name):
    """A CUDA error spoils its process for good, and must not take the other sections with it."""
    context = multiprocessing.get_context("spawn")
    question, answer = context.Pipe(duplex=False)
    process = context.Process(target=measure, args=(name, answer))
    process.start()
    answer.close()
    try:
        return question.recv() if question.poll(SECTIONS[name]) else {"error": "ran out of time"}
    except EOFError:
        return {"error": "its process died"}
    finally:
        process.join(3)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def failed(result):
    return isinstance(result, dict) and ("error" in result or any(map(failed, result.values())))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--json", type=Path, default=RESULTS, metavar="FILE", help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="these sections")
    args = parser.parse_args()

    import torch

    if not torch.cuda.is_available():
        sys.exit("no NVIDIA GPU that PyTorch can use; see `tubelet doctor`")
    versions = {
        found.name: found.version for found in metadata.distributions() if found.name.startswith(PACKAGES)
    }
    results = {
        "card": torch.cuda.get_device_name(),
        "versions": {"cuda": torch.version.cuda, "cudnn": torch.backends.cudnn.version(), **versions},
    }
    earlier = json.loads(args.json.read_text()) if args.json.exists() else {}
    if all(earlier.get(key) == value for key, value in results.items()):  # keep the other sections
        results = earlier
    for name in args.only:
        print(f"== {name}", flush=True)
        began = time.perf_counter()
        results[name] = {**in_own_process(name), "seconds": round(time.perf_counter() - began, 1)}
        print(json.dumps(results[name]), flush=True)
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    sys.exit(any(failed(results[name]) for name in args.only))


if __name__ == "__main__":
    # By its full name, so that a spawned process can import `measure`.
    importlib.import_module("benchmarks.gpu.__main__").main()
