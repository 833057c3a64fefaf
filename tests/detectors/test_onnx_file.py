import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from tests.detectors.models import LAYOUTS, RED, SCORE, RedFinder, decoded, picture, write_model
from tubelet import Engine, TubeletError
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import OWN_DETECTOR, OwnDetectorSpec
from tubelet.bundles.sizing import Canvas
from tubelet.detectors import coco
from tubelet.detectors.opening import with_detector
from tubelet.engine.summary import describe_detector

NAMES = ("crab", "eel", "fish")
STORED = dict(enumerate(NAMES))
BOX = [50, 40, 130, 140]
FREE = {"free": True, "imgsz": [192, 192], "stride": 32}


def opened(path, **options):
    return with_detector(Bundle.open(), path, **options)[0]


def best_label(path, **options):
    _, scores, labels = decoded(opened(path, **options), picture(BOX))
    assert scores[0] == pytest.approx(SCORE)
    return labels[0]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in LAYOUTS),
        ("yolo", {"size": (96, 160)}),
        ("yolo", FREE),
        ("yolo", {"size": (256, 320)}),  # more cells than are kept
        ("nms", FREE),
        ("yolox", {"size": (160, 224)}),
    ],
)
def test_each_layout_finds_the_box_on_wide_and_tall_frames(tmp_path, kind, options):
    path = write_model(tmp_path / "a.onnx", kind, **options)
    engine = Engine(backend="cpu", threads=1, detector=path, labels=NAMES, layout=LAYOUTS[kind])
    for box, size in (([250, 40, 330, 140], (400, 180)), ([20, 150, 90, 230], (130, 250))):
        (frame,) = engine.stream().push(picture(box, *size))
        assert (frame.boxes.tolist(), frame.labels.tolist()) == ([pytest.approx(box, abs=4)], ["fish"])
        for precision in ("fp32", "fp16"):
            boxes, scores, _ = decoded(engine.bundle, picture(box, *size), precision)
            assert (boxes[0], scores[0]) == (pytest.approx(box, abs=4), pytest.approx(SCORE))
            assert 4 <= len(scores) <= 1024
    assert "fp16" in engine.bundle.manifest.stages["detect"].graphs
    assert not len(engine.stream().push(picture([0, 0, 0, 0]))[0])


@pytest.mark.parametrize("kind", ["yolo", "yolox", "rtdetr_scores"])
@pytest.mark.parametrize("classes", [1, 2])
def test_six_columns_are_not_taken_for_suppressed_boxes(tmp_path, kind, classes):
    class Faint(RedFinder):
        def forward(self, x):  # as a sigmoid's are, no score is quite 0
            return super().forward(x).clamp(min=1e-6) if kind == "rtdetr_scores" else super().forward(x)

    path = write_model(tmp_path / "a.onnx", Faint(kind, classes))
    assert best_label(path, labels=NAMES[:classes]) == NAMES[classes - 1]


@pytest.mark.parametrize(
    ("kind", "classes", "metadata", "labels", "expected"),
    [
        ("yolo", 3, {"names": STORED}, None, "fish"),
        ("yolo", 3, {"names": STORED}, ["a", "b", "c"], "c"),
        ("yolo", 3, {}, {1: "a", 2: "b", 3: "c"}, "c"),
        ("yolo", 4, {}, {1: "a", 2: "b", 3: "c"}, "c"),
        ("yolox", 80, {}, None, "toothbrush"),
        ("rfdetr_first", 90, {}, None, "toothbrush"),
        ("rfdetr_first", 3, {}, ["N/A", *NAMES], "fish"),
        ("nms", 3, {}, ["a", "b"], "unlabelled"),
    ],
)
def test_names(tmp_path, kind, classes, metadata, labels, expected):
    assert best_label(write_model(tmp_path / "a.onnx", kind, classes, **metadata), labels=labels) == expected


def test_cocos_classes_get_cocos_spellings(tmp_path):
    theirs = {ours: theirs for theirs, ours in coco.SPELLINGS.items()}
    names = [theirs.get(name, name) for name in coco.LABELS]
    assert opened(write_model(tmp_path / "a.onnx", "yolo", 80, names=names)).manifest.labels == coco.LABELS
    assert best_label(write_model(tmp_path / "b.onnx", "yolo", 1, names=["sofa"])) == "sofa"


@pytest.mark.parametrize(("kind", "first"), [("rfdetr", 0), ("rfdetr_first", 1)])
def test_rf_detrs_metadata_gives_its_slots_and_colours(tmp_path, kind, first):
    names = dict(enumerate(NAMES, first))
    stored = {"class_id_to_name": names, "means": [0.9, 0.9, 0.9], "stds": [2, 2, 2], "task": "detection"}
    module = RedFinder(kind, 3, colour=(np.array(RED) / 255 - 0.9) / 2)
    assert best_label(write_model(tmp_path / "a.onnx", module, rfdetr_inference=json.dumps(stored))) == "fish"


@pytest.mark.parametrize("kind", ["rfdetr", "yolox_decoded"])
def test_a_format_1_bundles_doubtful_detector_is_read_as_it_was_then(tmp_path, kind):
    shipped, files = Bundle.open(), {OWN_DETECTOR: write_model(tmp_path / "a.onnx", kind)}
    old = Bundle(shipped.folder, replace(shipped.manifest, own_detector=OwnDetectorSpec(NAMES)), files)
    boxes, _, labels = decoded(with_detector(old, None)[0], picture(BOX))
    assert (boxes[0], labels[0]) == (pytest.approx(BOX, abs=4), "fish")


class Crowd(nn.Module):
    """250 objects in a row, each seen by eight cells."""

    def forward(self, x):
        cells = torch.arange(2100)
        score = (0.9 - cells // 8 * 0.002 - (cells % 8 - 3).abs() * 0.0002) * (cells < 2000)
        centre = torch.stack([cells // 8 % 25 * 12 + 10, cells // 200 * 20 + 10])
        return torch.cat([centre, torch.full((2, 2100), 10), score[None]])[None] + 0 * x.sum()


def test_a_crowds_repeats_do_not_push_out_its_weaker_objects(tmp_path):
    bundle = opened(write_model(tmp_path / "a.onnx", Crowd(), size=(320, 320)), labels=["ant"])
    boxes, scores, _ = decoded(bundle, picture(BOX, 320, 320))
    assert len(np.unique(boxes[scores > 0.3], axis=0)) == 250


def test_boxes_and_scores_that_are_not_numbers_are_dropped(tmp_path):
    class Broken(nn.Module):
        def forward(self, x):
            rows = [[np.nan, 9, 50, 50, 0.9, 0], [9, 9, 50, 50, np.nan, 0], [60, 60, 90, 90, 0.8, 0]]
            return torch.tensor([rows]) + 0 * x.sum()

    bundle = opened(write_model(tmp_path / "a.onnx", Broken()), labels=["ant"])
    boxes, scores, _ = decoded(bundle, picture(BOX, 160, 160))
    assert np.isfinite(boxes).all()
    assert (boxes[scores > 0].round().tolist(), scores.sum()) == ([[60, 60, 90, 90]], pytest.approx(0.8))


@pytest.mark.parametrize(("size", "shape"), [(None, (128, 128)), (256, (256, 256))])
def test_a_small_picture_is_enlarged_only_to_a_size_that_was_asked_for(tmp_path, size, shape):
    stages = opened(write_model(tmp_path / "a.onnx", "yolo", **FREE), labels=NAMES, size=size).manifest.stages
    placement = Canvas.of(stages["fit_rgb"].kernel.settings).placement(100, 100)
    assert (placement.canvas, placement.picture) == (shape, (size or 100,) * 2)


def test_a_batch_axis_is_free_only_if_the_graph_takes_two(tmp_path):
    class FirstOnly(RedFinder):
        def forward(self, x):
            return super().forward(x[:1])

    for module, free, batch in (("yolo", False, 1), ("yolo", True, "batch"), (FirstOnly("yolo", 3), True, 1)):
        bundle = opened(write_model(tmp_path / "a.onnx", module, free=free), labels=NAMES, size=160)
        assert bundle.manifest.stages["detect"].inputs[0].shape[0] == batch


def test_a_model_in_fp16_runs_as_it_is_and_says_so(tmp_path):
    class Half(RedFinder):
        def forward(self, x):
            return super().forward(self.stem(x.half()).float()).half()

    module = Half("yolo", 3)
    module.stem = nn.Conv2d(3, 3, 1, bias=False)
    module.stem.weight.data = torch.eye(3).half()[..., None, None]
    engine = Engine(backend="cpu", detector=write_model(tmp_path / "a.onnx", module), labels=NAMES)
    assert engine.stream().push(picture(BOX))[0].boxes.tolist() == [pytest.approx(BOX, abs=4)]
    assert describe_detector(engine.bundle, engine.backend).endswith("fp16")


def test_weights_in_another_file_are_taken_in_and_watched(tmp_path):
    path = tmp_path / "a.onnx"
    for colour, score in ((None, SCORE), (np.array([0.1, 0.9, 0.1]), 0)):
        model = onnx.load(write_model(path, RedFinder("yolo", 3, colour)))
        (tmp_path / "a.data").unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location="a.data", size_threshold=0)
        assert decoded(opened(path, labels=NAMES), picture(BOX))[1][0] == pytest.approx(score)


@pytest.mark.parametrize(
    ("kind", "options", "arguments", "message"),
    [
        (nn.Flatten(2), {}, {}, r"unknown layout .* \[1, 3, 160, 160\], and gives output0 \[1, 3, 25600\]"),
        ("yolo", {"task": "pose"}, {}, "unknown layout"),
        ("yolo", {}, {}, "holds no class names"),
        ("yolo", {"names": "__import__('os').getcwd()"}, {}, "names cannot be read"),
        ("yolo", {}, {"labels": ["a"]}, "has 3 classes, not 1"),
        ("yolo", {}, {"detector_size": 320}, "takes only 160x160"),
        ("yolo", {}, {"layout": "yolox"}, "not those of layout yolox, but of yolo"),
        ("yolo", {}, {"layout": "ssd"}, "unknown; choose from yolo, "),
        ("yolox_decoded", {}, {"labels": NAMES}, "say which with --layout yolox or yolov6"),
        ("rfdetr", {}, {"labels": NAMES}, "--layout rf-detr-spare-first or rf-detr-spare-last"),
        ("rfdetr", {}, {"labels": dict(enumerate(NAMES, 1))}, "does not say which is spare"),
        ("rfdetr", {"rfdetr_inference": "["}, {}, "unknown layout"),
    ],
)
def test_refusals(tmp_path, kind, options, arguments, message):
    with pytest.raises(TubeletError, match=message):
        Engine(backend="cpu", detector=write_model(tmp_path / "a.onnx", kind, **options), **arguments)


@pytest.mark.parametrize(
    ("name", "message"),
    [("text.onnx", "cannot load it"), ("gone.onnx", "no such file"), ("a.pt", "to ONNX first")],
)
def test_files_that_are_no_model(tmp_path, name, message):
    (tmp_path / "text.onnx").write_text("version https://git-lfs")
    with pytest.raises(TubeletError, match=message):
        Engine(backend="cpu", detector=tmp_path / name)
