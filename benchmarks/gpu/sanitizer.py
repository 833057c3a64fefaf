"""The kernels' tests under compute-sanitizer: accesses out of bounds, and races in shared memory."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from benchmarks.gpu.tests import run_tests

TOOLS = {"memcheck": "not graph", "racecheck": "(nms or bilinear) and not thousand and not chain"}


def measure():
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        return {"skipped": "compute-sanitizer is not installed"}

    def check(tool):
        under = [program, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        # Without the caching allocator each tensor is an allocation, whose bounds the tool knows.
        environment = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        return run_tests("tests/kernels/test_kernels.py", "-k", TOOLS[tool], under=under, **environment)

    with ThreadPoolExecutor() as pool:
        return dict(zip(TOOLS, pool.map(check, TOOLS), strict=True))
