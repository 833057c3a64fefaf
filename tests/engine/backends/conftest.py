import sys
from dataclasses import replace

import pytest
from safetensors.torch import save_file

from tests.engine.backends import nvidia, toy
from tests.engine.backends.emulated import EmulatedGpu
from tests.engine.backends.recording import record
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import Policy
from tubelet.detectors.detr import DETR_R50
from tubelet.engine.backends import plans, tensorrt
from tubelet.engine.backends.cpu import CpuBackend


@pytest.fixture(scope="session")
def small_bundle(tmp_path_factory):
    """The dense stages of the toy pipeline."""
    from tubelet.export.writer import write_bundle  # the GPU tests run without its dependencies

    pipeline = toy.pipeline()
    dense = {name: pipeline.stages[name] for name in ("trunk", "head")}
    weights = tmp_path_factory.mktemp("run") / "weights.safetensors"
    save_file(dense["trunk"].module.state_dict(), weights)
    described = {
        "preset": "toy",
        "settings": {},
        "labels": ("thing",),
        "weights": weights,
        "detector": DETR_R50,
        "policy": Policy(0.5, 0.2, 1.0),
    }
    return write_bundle(
        replace(pipeline, stages=dense, programs={}), tmp_path_factory.mktemp("toy"), **described
    )


@pytest.fixture(scope="session")
def calls():
    """Those that streams make of the shipped bundle, with the CPU's answers."""
    bundle = Bundle.open()
    return record(bundle.manifest, CpuBackend(bundle, "fp32"))


@pytest.fixture
def driver(monkeypatch):
    stand_in = nvidia.Driver()
    monkeypatch.setattr("tubelet.engine.backends.driver.library", lambda: stand_in)
    monkeypatch.setitem(sys.modules, "cupy", None)  # so that no real GPU is opened
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    return stand_in


@pytest.fixture
def trt(driver, monkeypatch, tmp_path):
    stand_in = nvidia.TensorRt(EmulatedGpu())
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in)
    monkeypatch.setattr(tensorrt, "open_gpu", lambda _: stand_in.gpu)
    monkeypatch.setattr(plans, "cache_folder", lambda: tmp_path)
    return stand_in
