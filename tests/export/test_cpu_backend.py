"""The `cpu` back end on a freshly exported bundle."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.errors import TubeletError


def request(seed):
    image = np.random.default_rng(seed).integers(256, size=(9 + seed, 30, 3), dtype=np.uint8)
    return {"image": image[:, ::2, ::-1], "total": np.ones((1, 4), np.float32), "unused": None}


def test_threads_share_it_and_get_what_the_modules_give(toy, toy_pipeline):
    backend = CpuBackend(toy, threads=2)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda seed: backend.run("step", [request(seed)] * 2), range(8)))
    for seed, (answer, _) in enumerate(answers):
        with torch.no_grad():
            boxes, _ = toy_pipeline.stages["dense"].module(torch.tensor(request(seed)["image"].copy())[None])
        assert set(answer) == {"total", "boxes"}
        np.testing.assert_allclose(answer["boxes"], boxes, atol=1e-4)
        np.testing.assert_allclose(answer["total"], 1 + boxes.sum(1), atol=1e-3)


def test_it_runs_from_hard_links_as_some_installers_leave_them(toy, tmp_path):
    linked = shutil.copytree(toy.folder, tmp_path / "linked", copy_function=os.link)
    try:
        assert CpuBackend(Bundle.open(linked)).run("step", [request(0)])[0]["total"].shape == (1, 4)
    finally:
        shutil.rmtree(linked)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp16"}, "runs fp32 or int8"),
        ({"precision": "int8"}, "holds no int8 graph"),
        ({"threads": 0}, "choose 1 or more"),
    ],
)
def test_bad_options_are_refused(toy, options, message):
    with pytest.raises(TubeletError, match=message):
        CpuBackend(toy, **options)


@pytest.mark.parametrize("host_has_pool", [False, True])
def test_it_lives_with_a_hosts_sessions_and_without_torch(toy, host_has_pool):
    script = f"""
import sys
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.bundles.bundle import Bundle
import onnxruntime
if {host_has_pool}:
    onnxruntime.set_global_thread_pool_sizes(2, 1)
bundle = Bundle.open(sys.argv[1])
for threads in (2, 3):
    CpuBackend(bundle, threads=threads).load("step")
if not {host_has_pool}:
    onnxruntime.InferenceSession(bundle.graph("total", "fp32"))
print("torch" in sys.modules, "onnx" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script, toy.folder], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("False False\n", 0), done.stderr
