import json

import numpy as np
import pytest
from PIL import Image
from torch import nn

from tests.detectors.models import SCORE, picture, write_model
from tubelet import Engine, TubeletError
from tubelet.cli.main import main
from tubelet.detectors.names import read_labels
from tubelet.detectors.onnx_file import OnnxDetector

NAMES = ("crab", "eel", "fish")
STORED = dict(enumerate(NAMES))


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("yolo", {}),
        ("yolo", {"size": (96, 160)}),
        ("yolo", {"free": True, "imgsz": [192, 192], "stride": 32}),
        ("nms", {}),
        ("yolov5", {}),
        ("yolox", {}),
        ("yolox", {"size": (160, 224)}),
        ("yolox_decoded", {}),
        ("rfdetr", {}),
    ],
)
def test_each_layout_finds_the_box_on_wide_and_tall_frames(tmp_path, layout, options):
    detector = OnnxDetector(write_model(tmp_path / "a.onnx", layout, **options), NAMES)
    for box, size in (([250, 40, 330, 140], (400, 180)), ([20, 150, 90, 230], (130, 250))):
        found = detector.find(picture(box, *size), size[::-1], 0.2)
        assert found.boxes.tolist() == [pytest.approx(box, abs=4)]
        assert (found.scores.tolist(), found.class_ids.tolist()) == ([pytest.approx(SCORE)], [2])
    assert detector.min_score < SCORE
    assert not len(detector.find(picture([0, 0, 0, 0]), (180, 400), 0.2).scores)


@pytest.mark.parametrize("layout", ["yolo", "yolox"])
@pytest.mark.parametrize("classes", [1, 2])
def test_six_columns_are_not_taken_for_suppressed_boxes(tmp_path, layout, classes):
    detector = OnnxDetector(write_model(tmp_path / "a.onnx", layout, classes), NAMES[:classes])
    assert detector.find(picture([50, 40, 130, 140]), (180, 400), 0.2).class_ids.tolist() == [classes - 1]


def test_names_come_from_the_file_or_are_cocos(tmp_path):
    assert OnnxDetector(write_model(tmp_path / "a.onnx", "yolo", names=STORED)).labels == NAMES
    image = picture([50, 40, 130, 140])
    for layout, classes, last in (("yolox", 80, "toothbrush"), ("rfdetr", 90, "toothbrush")):
        detector = OnnxDetector(write_model(tmp_path / "a.onnx", layout, classes))
        assert detector.labels[detector.find(image, (180, 400), 0.2).class_ids[0]] == last
        assert detector.labels[0] == "person"
    assert detector.names[:2] + detector.names[12:14] == ("N/A", "person", "N/A", "stop sign")


@pytest.mark.parametrize(
    ("layout", "options", "arguments", "message"),
    [
        (nn.Flatten(2), {}, {}, r"unknown layout .* \[1, 3, 160, 160\], and gives output0 \[1, 3, 25600\]"),
        ("yolo", {"task": "pose"}, {}, "unknown layout"),
        ("yolo", {}, {}, "holds no class names"),
        ("yolo", {"names": "__import__('os').getcwd()"}, {}, "names cannot be read"),
        ("yolo", {}, {"labels": ["a"]}, "has 3 classes, not 1"),
        ("yolo", {}, {"detector_size": 320}, "takes only 160x160"),
    ],
)
def test_refusals(tmp_path, layout, options, arguments, message):
    with pytest.raises(TubeletError, match=message):
        Engine(backend="cpu", detector=write_model(tmp_path / "a.onnx", layout, **options), **arguments)


@pytest.mark.parametrize(
    ("name", "message"),
    [("text.onnx", "cannot load it"), ("gone.onnx", "no such file"), ("a.pt", "to ONNX first")],
)
def test_files_that_are_no_model(tmp_path, name, message):
    (tmp_path / "text.onnx").write_text("version https://git-lfs")
    with pytest.raises(TubeletError, match=message):
        Engine(backend="cpu", detector=tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffcrab\r\n eel \r\nfish\r\n\r\n"),
        ("a.txt", "0: crab\n2 fish\n1\teel"),
        ("a.json", json.dumps(["crab\xa0", "eel", "fish"])),
        ("a.json", json.dumps(NAMES)),
        ("a.json", json.dumps(STORED, indent=1)),
    ],
)
def test_label_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_labels(tmp_path / name) == NAMES


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", ""), ("a.txt", "a,b"), ("a.txt", "a\x1b[0m"), ("a.yaml", "names: [a]"), ("a.json", "[1]")],
)
def test_bad_label_files(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(TubeletError, match=name):
        read_labels(tmp_path / name)


def test_an_exported_bundle_tracks_as_its_detector_does_and_needs_no_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUBELET_CACHE", "cache")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for index in range(6):
        Image.fromarray(picture([50 + 3 * index, 40, 130 + 3 * index, 140])).save(f"{index}.png")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    own = ["--detector", str(write_model(tmp_path / "a.onnx", "yolox")), "--labels", "names.txt"]
    assert main(["export", "out", *own]) == 0
    assert main(["track", ".", "--backend", "cpu", *own, "-o", "direct.jsonl"]) == 0
    (tmp_path / "a.onnx").unlink()
    assert main(["track", ".", "--backend", "cpu", "--bundle", "out", "-o", "bundled.jsonl"]) == 0
    text = (tmp_path / "bundled.jsonl").read_text()
    assert text == (tmp_path / "direct.jsonl").read_text()
    (last,) = json.loads(text.splitlines()[-1])["objects"]
    assert (last["id"], last["label"]) == (1, "fish")
    assert np.allclose(last["box"], [65, 40, 145, 140], atol=5)
    assert not (tmp_path / "cache").exists()
