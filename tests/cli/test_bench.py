import json
import subprocess
import sys
from pathlib import Path

import pytest

from tubelet.cli.main import main

STREET = Path(__file__).parents[2] / "examples/street.mp4"


@pytest.fixture
def bench(tmp_path, capsys):
    def run(*arguments):
        assert (
            main(["bench", *map(str, arguments), "--backend", "cpu", "--json", str(tmp_path / "a.json")]) == 0
        )
        return json.loads((tmp_path / "a.json").read_text()), capsys.readouterr().out

    return run


@pytest.mark.parametrize(("mode", "keyframes"), [("live", 3), ("clip", 4), ("follow", 1)])
def test_it_tracks_the_objects_asked_for_in_every_stream(bench, mode, keyframes):
    options = "--size 320x240 --objects 7 --frames 10 --streams 2 --every 4 --no-detector --mode"
    results, text = bench(*options.split(), mode)
    assert (results["frames"], results["size"], results["keyframes"]) == (10, [320, 240], 2 * keyframes)
    assert results["objects"] == 7
    assert 0 < results["delay_ms"]["p50"] <= results["delay_ms"]["p99"]
    assert "trunk" in results["stage_ms_per_frame"]
    assert "detect" not in results["stage_ms_per_frame"]
    assert {"numpy", "Python", "tubelet"} <= results["machine"]["versions"].keys()
    for figure in (results["frames_per_second"], results["delay_ms"]["p99"], results["peak_megabytes"]):
        assert f"{figure:.1f}" in text
    assert results["machine"]["processor"] in text


def test_a_generated_video_pays_for_the_detector(bench):
    results, _ = bench("--size", "640x64", "--objects", 2, "--frames", 2, "--mode", "live")
    assert results["detector"]
    assert results["stage_ms_per_frame"]["detect"] > 0


def test_it_takes_a_users_video(bench):
    results, text = bench(STREET, "--frames", 3, "--mode", "live", "--every", 3, "--detector-size", 320)
    assert (results["frames"], results["size"], results["keyframes"]) == (3, [768, 576], 1)
    assert results["objects"] >= 1
    assert text.startswith(str(STREET))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.mp4", "no such file"),
        ("a.mp4 --json a.mp4", "is the video"),
        ("a.mp4 --objects 3", "--objects: only for a generated video"),
        ("a.mp4 --mode follow", "leave the video out"),
        ("--detector a.onnx", "only for a video of your own"),
        ("--objects 513", "at most 512"),
        ("--objects 99 --size 64x64", "pixels for each"),
        ("--size 321x240", "even sides"),
        ("--streams 65", "from 1 to 64"),
        ("--json gone/a.json", "cannot be written"),
        ("--baseline", "add --preset paper"),
        ("--preset paper --streams 2", "--streams: not for the paper preset"),
        ("--preset paper --backend cuda", "on the cpu back end"),
    ],
)
def test_bad_input_is_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["bench", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_it_needs_no_extra():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'cv2', 'cupy']));"
        "from tubelet.cli.main import main; sys.exit(main())"
    )
    arguments = ["bench", "--backend", "cpu", "--frames", "1", "--size", "64x64", "--no-detector"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert "frames a second" in done.stdout, done.stderr
