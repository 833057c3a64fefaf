"""A user's detector in the cache, and in an exported bundle."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.detectors.models import decoded, picture, write_model
from tubelet import Engine
from tubelet.bundles.bundle import Bundle
from tubelet.cli.main import main
from tubelet.engine.summary import describe_detector

NAMES = ("crab", "eel", "fish")
BOX = [50, 40, 130, 140]


@pytest.fixture
def own(tmp_path, monkeypatch):
    """The options for a detector, in a folder of pictures."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for index in range(6):
        Image.fromarray(picture([50 + index, 40, 130 + index, 140])).save(f"{index}.png")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    return ["--detector", str(write_model(tmp_path / "a.onnx", "yolox")), "--labels", "names.txt"]


def finds(**options):
    (frame,) = Engine(backend="cpu", **options).stream().push(picture(BOX))
    return frame.boxes.tolist() == [pytest.approx(BOX, abs=4)]


def test_an_exported_bundle_tracks_as_its_detector_does_and_needs_no_cache(own, tmp_path, monkeypatch):
    own += ["--group", "seafood=crab", "--group", "seafood= fish"]
    assert main(["export", "out", *own]) == 0
    assert main(["track", ".", "--backend", "cpu", *own, "-o", "direct.jsonl"]) == 0
    (tmp_path / "a.onnx").unlink()
    monkeypatch.setenv("TUBELET_CACHE", "unused")
    assert main(["track", ".", "--backend", "cpu", "--bundle", "out", "-o", "bundled.jsonl"]) == 0
    text = (tmp_path / "bundled.jsonl").read_text()
    assert text == (tmp_path / "direct.jsonl").read_text()
    (last,) = json.loads(text.splitlines()[-1])["objects"]
    assert (last["id"], last["label"]) == (1, "seafood")
    assert np.allclose(last["box"], [55, 40, 135, 140], atol=5)
    assert not (tmp_path / "unused").exists()
    assert not (tmp_path / "out" / "detector.safetensors").exists()


def test_calibration_gives_int8_graphs_that_find_the_same(own):
    assert main(["export", "out", *own, "--calibrate", "."]) == 0
    bundle = Bundle.open("out")
    for precision in ("uint8", "int8"):
        assert b"QuantizeLinear" in bundle.graph("detect", precision).read_bytes()
        assert decoded(bundle, picture(BOX), precision)[0][0] == pytest.approx(BOX, abs=4)
    for precision in ("int8", "fp32"):
        backend = Engine("out", backend="cpu", precision=precision).backend
        assert (
            describe_detector(bundle, backend) == f"a.onnx (yolox) on the CPU with ONNX Runtime, {precision}"
        )


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--precision", "int8"], "add --calibrate VIDEO"),
        (["--precision", "fp16", "--calibrate", "."], "leaves out"),
        (["--group", "a=cod"], "'cod' is unknown"),
    ],
)
def test_refusals_leave_no_folder(own, more, message, tmp_path, capsys):
    assert main(["export", "out", *own, *more]) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_second_run_imports_neither_onnx_nor_torch(own):
    assert finds(detector="a.onnx", labels=NAMES)
    blocked = "import sys; sys.modules.update(onnx=None, torch=None, huggingface_hub=None); import tubelet"
    script = f"{blocked}; tubelet.Engine(backend='cpu', detector='a.onnx', labels={NAMES}).stream()"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["stages.json", "detect.fp32.onnx"])
def test_damaged_stages_are_built_again(own, cache, name):
    assert finds(detector="a.onnx", labels=NAMES)
    (path,) = cache.rglob(name)
    path.write_bytes(path.read_bytes()[:50])
    assert finds(detector="a.onnx", labels=NAMES)


def test_a_cache_that_cannot_be_written_is_done_without(own, monkeypatch):
    monkeypatch.setenv("TUBELET_CACHE", "0.png/cache")
    assert finds(detector="a.onnx", labels=NAMES)
