"""A small graph in each layout on the other back ends, as far as that goes without a GPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

from tests.detectors.models import LAYOUTS, picture, write_model
from tests.engine.backends.emulated import EmulatedGpu
from tubelet import Engine
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import open_session
from tubelet.detectors.opening import with_detector
from tubelet.engine.backends.batching import GpuBackend
from tubelet.engine.backends.cuda import run_bound
from tubelet.engine.backends.plans import Planner
from tubelet.engine.summary import describe_detector
from tubelet.export.detector_int8 import with_int8

NAMES = ("crab", "eel", "fish")
BOX = [250, 40, 330, 140]
KINDS = [*((kind, False) for kind in LAYOUTS), ("yolo", True)]


def options_for(folder, kind, free):
    path = write_model(folder / "a.onnx", kind, free=free, imgsz=160)
    return {"detector": path, "labels": NAMES, "layout": LAYOUTS[kind]}


@pytest.mark.parametrize(("kind", "free"), KINDS)
def test_torch_finds_the_box(tmp_path, kind, free):
    engine = Engine(backend="torch", **options_for(tmp_path, kind, free))
    (frame,) = engine.stream().push(picture(BOX))
    assert (frame.boxes.tolist(), frame.labels.tolist()) == ([pytest.approx(BOX, abs=4)], ["fish"])
    assert "with ONNX Runtime, fp" in describe_detector(engine.bundle, engine.backend)


@pytest.mark.parametrize(("kind", "free"), [("yolo", True), ("yolox", False)])
def test_the_kernels_and_batches_of_a_gpu_back_end_find_the_boxes(tmp_path, kind, free):
    options = options_for(tmp_path, kind, free)
    bundle = Engine(backend="cpu", **options).bundle

    class Bound(GpuBackend):
        captures = False

        def _open_dense(self, stage):
            call = partial(run_bound, open_session(bundle.graph(stage, "fp32")), "cpu", 0)
            return lambda: call

    manifest = bundle.manifest
    engine = Engine(
        backend=Bound(EmulatedGpu(), manifest.programs, manifest.axes, manifest.stages), **options
    )
    boxes = [BOX, [20, 30, 90, 100]]
    frames = engine.push([engine.stream(), engine.stream()], [picture(boxes[0]), picture(boxes[1], 400, 160)])
    assert np.allclose([frame.boxes[0] for (frame,) in frames], boxes, atol=4)


def build_plans(bundle, precision, stages, folder):
    trt = pytest.importorskip("tensorrt_rtx")
    axes = {**bundle.manifest.axes, "batch": replace(bundle.manifest.axes["batch"], most=2)}
    bundle = replace(bundle, manifest=replace(bundle.manifest, axes=axes))
    for stage in stages:
        assert Planner(trt, bundle, precision, folder).build(stage)


@pytest.mark.parametrize(("kind", "free"), KINDS)
def test_tensorrt_builds_the_model_and_its_decoder(tmp_path, kind, free):
    options = options_for(tmp_path, kind, free)
    bundle, _ = with_detector(Bundle.open(), options.pop("detector"), **options)
    build_plans(bundle, "fp16", ("detect", "detect_decode"), tmp_path)


def test_tensorrt_builds_a_calibrated_model(tmp_path):
    Image.fromarray(picture(BOX)).save(tmp_path / "a.png")
    bundle, _ = with_detector(Bundle.open(), write_model(tmp_path / "a.onnx", "yolo"), labels=NAMES)
    build_plans(with_int8(bundle, tmp_path / "a.png", tmp_path), "int8", ("detect",), tmp_path)
