"""The tests marked `gpu`. They take in TensorRT and onnxruntime-gpu where those are installed."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run_tests(*arguments, under=(), **environment):
    command = [*under, sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", *arguments]
    variables = {**os.environ, "TUBELET_REQUIRE_GPU": "1", **environment}
    done = subprocess.run(
        command, cwd=ROOT, env=variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    summary = " ".join(done.stdout.strip().splitlines()[-2 if under else -1 :])
    if done.returncode:
        print(done.stdout[-20_000:], flush=True)
    return {"error" if done.returncode else "summary": summary}


def measure():
    # Only these files: others import PyAV and more, which this command does not need.
    return run_tests(
        *[path for path in sorted(ROOT.glob("tests/**/test_*.py")) if "mark.gpu" in path.read_text()]
    )
