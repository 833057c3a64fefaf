"""The shipped bundle on each GPU back end, held to the `cpu` back end call by call."""

import numpy as np
import pytest

from tests.detectors.models import picture, write_model
from tests.engine.backends.emulated import BoundBackend
from tests.engine.backends.recording import Decoded, assert_replays
from tubelet import Engine
from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends import probes
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.select import open_backend
from tubelet.errors import TubeletError


def test_the_recording_has_every_kind_of_program(calls):
    programs = {program for program, *_ in calls}
    assert programs >= {
        "extrapolate",
        "select",
        "associate.live",
        "seed",
        "retrace",
        "associate.clip",
        "finish",
    }
    for mode in ("live", "clip"):
        assert programs >= {f"{mode}.rgb", f"{mode}.pixels", f"check.{mode}.rgb"}
    assert any(len(requests) > 1 for _, requests, _ in calls)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ["torch", "cuda", "tensorrt"])
def test_on_a_gpu(calls, name, precision):
    try:
        {"cuda": probes.require_onnxruntime_gpu, "tensorrt": probes.require_tensorrt}.get(name, bool)()
    except TubeletError as error:
        pytest.skip(str(error))
    backend = open_backend(Bundle.open(), name, precision)
    assert isinstance(backend, GpuBackend)
    assert_replays(backend, calls, 2e-2)


def test_the_cuda_back_ends_binding_with_the_cpu_provider(calls):
    assert_replays(BoundBackend(Bundle.open()), calls, 1e-3)


@pytest.mark.parametrize(("form", "free"), [(np.asarray, False), (Decoded, True)])
def test_a_users_detector_keeps_its_fixed_batch_and_its_letterbox(trt, tmp_path, form, free):
    path = write_model(tmp_path / "a.onnx", "yolo", free=free, imgsz=160)
    engine = Engine(backend="tensorrt", precision="fp32", detector=path, labels=("crab", "eel", "fish"))
    for boxes in ([[250, 40, 330, 140], [20, 30, 90, 100]], [[30, 60, 130, 160], [200, 20, 300, 90]]):
        frames = engine.push([engine.stream(), engine.stream()], [form(picture(box)) for box in boxes])
        assert np.allclose([frame.boxes[0] for (frame,) in frames], boxes, atol=4)
    assert max(batch.get("detector_pixels", 0) for batch in trt.batches) == 1 + free


def test_the_torch_back_end_on_the_cpu_fetches_no_detector_until_it_is_needed(calls, tmp_path, monkeypatch):
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path))
    assert_replays(open_backend(Bundle.open(), "torch", "fp32"), calls, 2e-2)
    assert not list(tmp_path.iterdir())
