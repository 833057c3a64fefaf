"""The `tensorrt` back end against stand-ins that fail as NVIDIA documents."""

import logging
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.engine.backends import toy
from tests.engine.backends.recording import assert_replays
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import StageSpec
from tubelet.bundles.program import Program, Step, TensorSpec
from tubelet.engine.backends import probes
from tubelet.engine.backends.batch import run_on_arrays
from tubelet.engine.backends.contexts import Context
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.engine.backends.plans import Planner, tensorrt_logger
from tubelet.engine.backends.select import open_backend
from tubelet.engine.diagnosis import try_backends
from tubelet.errors import TubeletError

OLD_CARD = (
    "IBuilder::buildSerializedNetwork: Error Code 9: API Usage Error "
    "(Target GPU SM 70 is not supported by this TensorRT release.)"
)
NO_MEMORY = "Error Code 2: OutOfMemory (Requested size was 8589934592 bytes.)"
NO_TACTIC = "Error Code 10: Internal Error (Could not find any implementation for node Conv_0.)"
NO_CUDA = "createInferRuntime: Error Code 6: API Usage Error (CUDA initialization failure with error: 35.)"


@pytest.fixture
def bundle(small_bundle):
    programs = {"look": Program((Step("trunk", ("pixels",), ("features",)),), (), ("features",), True)}
    return replace(small_bundle, manifest=replace(small_bundle.manifest, programs=programs))


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_the_shipped_programs_pass_their_first_use_checks_and_stay_inside_their_profiles(trt, calls):
    backend = open_backend(Bundle.open(), "auto", "fp32")
    assert backend.name == "tensorrt"
    assert_replays(backend, calls, 1e-3)
    assert {name for name, *_ in backend._graphs} >= {"live.rgb", "associate.live", "extrapolate"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"build_error": lambda _: OLD_CARD}, r"does not support this GPU .*SM 70.*choose another back end$"),
        ({"build_error": lambda _: "Myelin failed"}, r"build it \(Myelin failed\); choose another back end$"),
        ({"build_error": lambda _: NO_MEMORY}, r"OutOfMemory.*free some GPU memory"),
        ({"cuda_error": NO_CUDA}, r"cannot start CUDA .*error: 35.*tensorrt-cu13"),
        ({"context_error": NO_MEMORY}, r"cannot make a context .*free some GPU memory"),
        ({"spoil": lambda output: output + 1}, "is wrong on this card"),
    ],
)
def test_a_card_that_fails_the_small_stage_is_refused_by_name_by_auto_and_by_doctor(
    trt, bundle, fault, message, caplog
):
    vars(trt).update(fault)
    with pytest.raises(TubeletError, match=message) as refusal:
        open_backend(bundle, "tensorrt")
    cause = str(refusal.value).removeprefix("back end tensorrt: ")
    assert open_backend(bundle).name == "cpu"
    assert f"back end tensorrt is passed over: {cause}" in warnings(caplog)
    (finding,) = (each for each in try_backends(bundle) if each.backend == "tensorrt")
    assert (finding.works, finding.detail) == (False, cause)


def test_a_card_that_cannot_capture_is_refused_even_when_its_plan_is_cached(trt, bundle):
    open_backend(bundle, "tensorrt")
    trt.gpu.capture_error = RuntimeError("cudaErrorStreamCaptureUnsupported")
    with pytest.raises(TubeletError, match=r"as a CUDA graph .cudaErrorStreamCaptureUnsupported"):
        open_backend(bundle, "tensorrt")
    assert len(trt.builds) == 1


@pytest.mark.parametrize(
    ("card", "jetson", "advice"),
    [
        ({"version": 12080}, False, "tensorrt-cu12"),
        ({"capability": (7, 0)}, False, "tensorrt-cu12"),
        ({"version": 14000}, False, "tensorrt-cu13"),
        ({"version": 11040}, False, "upgrade NVIDIA's driver"),
        ({"version": 12060}, True, "JetPack's"),
    ],
)
def test_the_advice_suits_the_driver_and_the_card(trt, driver, bundle, monkeypatch, card, jetson, advice):
    vars(driver).update(card)
    monkeypatch.setattr(probes, "JETSON", bundle.folder if jetson else bundle.folder / "absent")
    trt.cuda_error = NO_CUDA
    with pytest.raises(TubeletError, match=advice):
        open_backend(bundle, "tensorrt")


@pytest.mark.parametrize(("error", "fits"), [(NO_MEMORY, 4), (NO_TACTIC, 1)])
def test_a_build_that_lacks_memory_takes_smaller_batches_now_and_from_the_cache(
    trt, bundle, caplog, error, fits
):
    trt.build_error = lambda profile: "pixels" in profile and profile["pixels"][2][0] > fits and error
    requests = [{"pixels": np.full((1, 3, 32, 32), i, np.float32)} for i in range(6)]
    calls = [("look", requests, CpuBackend(bundle).run("look", requests))]
    for _ in range(2):
        assert_replays(open_backend(bundle, "tensorrt", "fp32"), calls, 1e-4)
    assert max(batch.get("pixels", 0) for batch in trt.batches) == fits
    assert sum(f"trunk takes {fits} frames at a time" in line for line in warnings(caplog)) == 1


def test_a_shape_outside_the_profile_is_named(trt, bundle):
    backend, rows = open_backend(bundle, "tensorrt"), toy.pipeline().axes["rows"].most + 1
    inputs = np.zeros((1, rows, 1, 4, 8), np.float32), np.zeros((1, rows), np.int64)
    with pytest.raises(TubeletError, match=rf"patches: shape \(1, {rows}, 1, 4, 8\) is outside"):
        run_on_arrays(trt.gpu, backend._open_dense("head")(), *inputs)


def test_a_stage_whose_rows_depend_on_its_data_runs_uncaptured(trt, bundle, tmp_path):
    graph = helper.make_graph(
        [helper.make_node("NonZero", ["x"], ["y_out"])],
        "rows",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3])],
        [helper.make_tensor_value_info("y_out", TensorProto.INT64, [2, None])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    onnx.save(model, tmp_path / "rows.onnx")
    stage = StageSpec((TensorSpec("x", "float32", (1, 3)),), ("y",), {"fp32": "rows.onnx"})
    manifest = replace(bundle.manifest, stages=bundle.manifest.stages | {"rows": stage})
    bundle = Bundle(bundle.folder, manifest, {"rows.onnx": tmp_path / "rows.onnx"})
    assert not open_backend(bundle, "tensorrt")._capturable("rows")
    plan = Planner(trt, bundle, "fp32", tmp_path).build("rows")
    context = Context(trt, trt.Runtime(tensorrt_logger(trt)).deserialize_cuda_engine(plan), trt.gpu, stage)
    for x in ([[1, 0, 1]], [[0, 0, 0]], [[0, 5, 0]]):
        np.testing.assert_array_equal(run_on_arrays(trt.gpu, context, np.float32(x))[0], np.nonzero(x))
