from dataclasses import replace

import pytest
from safetensors.torch import save_file

from tests.engine.backends import toy
from tubelet.detectors.detr import DETR_R50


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
    }
    return write_bundle(
        replace(pipeline, stages=dense, programs={}), tmp_path_factory.mktemp("toy"), **described
    )
