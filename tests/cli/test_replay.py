"""`tubelet.read` and `tubelet replay`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tubelet
from tests.engine.scenes import Scene, contents
from tests.media.clips import make_frame, read, write_video
from tubelet.cli.main import main
from tubelet.media.writers import json_line

SCENE = Scene(count=2, columns=2, cell=120, speed=3)
COUNT = "--line 60,0,60,120 --zone 150,0,200,0,200,120,150,120 --point center"
FORMATS = "jsonl", "txt", "csv", "json", "xml", "mp4"
FILES = " ".join(f"-o {{0}}.{each}" for each in FORMATS) + " --events {0}.e.csv --tracks {0}.t.jsonl"
# As the first release wrote them.
RELEASED = """\
{"frame":0,"time":0.0,"keyframe":true,"objects":[{"id":1,"label":"car","score":0.98,"box":[10.0,20.5,40.0,64.0],"detected":true}]}
{"frame":1,"time":0.04,"keyframe":false,"objects":[]}
{"frame":2,"time":0.08,"keyframe":false,"objects":[{"id":2,"label":"car","score":0.9,"box":[60.0,20.5,90.5,64.0],"detected":false}]}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.jsonl").write_text(RELEASED)


@pytest.mark.parametrize(
    "options", ["", "--mode live --start 0.5 --end 2 --start-time 2027-01-04T08:00+05:30"]
)
def test_a_replay_gives_the_files_of_the_run(options):
    write_video("in.mkv", [SCENE.image(index) for index in range(60)])
    rows = [(i + 1, -1, x0 + 1, y0 + 1, 36, 36, 0.99) for i in range(60) for x0, y0, _, _ in SCENE.boxes(i)]
    np.savetxt("det.txt", rows, "%g", ",")
    run = (
        f"track in.mkv --detections det.txt --backend cpu --threads 1 {options} {COUNT} {FILES.format('run')}"
    )
    assert main(run.split()) == 0
    assert main(f"replay run.jsonl --source in.mkv {COUNT} {FILES.format('again')}".split()) == 0
    assert len(Path("run.e.csv").read_text().splitlines()) > 2
    for name in ("jsonl", "csv", "json", "xml", "e.csv", "t.jsonl"):
        assert Path(f"again.{name}").read_text() == Path(f"run.{name}").read_text()
    np.testing.assert_allclose(
        *(np.loadtxt(f"{name}.txt", delimiter=",") for name in ("run", "again")), atol=0.011
    )
    assert [picture.time for picture in read("again.mp4")] == [picture.time for picture in read("run.mp4")]


def test_frames_read_back():
    frames = [
        make_frame(0, [[1, 2, 3, 4]] * 2, ended=[2]),
        make_frame(1, ended=[1]),
        make_frame(2, [[1, 2, 3, 4]], ids=[3]),
    ]
    Path("a.jsonl").write_text("".join(map(json_line, frames)).replace('"person"', '" person "', 1))
    assert contents(tubelet.read("a.jsonl")) == contents(frames)
    assert [(frame.size, frame.image) for frame in tubelet.read("a.jsonl")] == [((96, 64), None)] * 3


@pytest.mark.parametrize(("id", "crossings"), [(2, "none"), (1, "1 person")])
def test_a_corrected_id_is_respected(capsys, id, crossings):
    frames = [
        make_frame(0, [[10, 20, 30, 60]], ended=[1]),
        make_frame(1),
        make_frame(2, [[60, 20, 80, 60]], ids=[2], ended=[2]),
    ]
    Path("a.jsonl").write_text("".join(map(json_line, frames)).replace('"id":2', f'"id": {id}.0'))
    assert main(["replay", "a.jsonl", "--line", "45,0,45,64"]) == 0
    assert f"Tracks: {id} person\nAcross line 1: left none; right {crossings}" in capsys.readouterr().out


def test_results_of_the_first_release_are_replayed_with_no_model():
    code = "import sys; from tubelet.cli.main import main; main(); print('onnxruntime' in sys.modules)"
    arguments = "replay old.jsonl --zone 0,30,50,30,50,64,0,64 --events e.jsonl --end 0.05"
    command, root = [sys.executable, "-c", code, *arguments.split()], Path(__file__).parents[2]
    printed = subprocess.check_output(command, text=True, env={"PYTHONPATH": root})
    assert printed.startswith("2 frames")
    assert printed.endswith("False\n")
    assert [json.loads(line)["event"] for line in Path("e.jsonl").read_text().splitlines()] == [
        "enter",
        "exit",
    ]


@pytest.mark.parametrize("tail", ['{"frame":3,"ti', "\0\0\0\0"])
def test_a_last_line_that_a_power_cut_tore_costs_no_other(capsys, tail):
    Path("old.jsonl").write_text(RELEASED + tail)
    assert main(["replay", "old.jsonl", "-o", "a.txt"]) == 3
    assert len(Path("a.txt").read_text().splitlines()) == 2
    assert "last line is cut off" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"frame":1', '"frame":0', "line 2: frame 0 follows frame 0"),
        ('"time":0.04', '"time":"0,04"', "line 2: Expected `float`.*time"),
        ('"id":2,', "", "line 3: .*detections, not tracks"),
        ('"id":2', '"id":2.5', "line 3: Expected `int`.*id"),
        ("90.5", '"NaN"', "line 3: .*box"),
        ("10.0", "NaN", "line 1: not one JSON object"),
        ("90.5", "30", "line 3: .* is not corners"),
        ("[]}", "[]", "line 2: not one JSON object"),
        (
            "[]",
            "[" + ",".join(['{"id":1,"label":"a","score":1,"box":[1,1,2,2]}'] * 2) + "]",
            "id 1 is there twice",
        ),
        (RELEASED, "\n", "holds no frame"),
    ],
)
def test_a_bad_line_is_named(old, new, message):
    Path("a.jsonl").write_text(RELEASED.replace(old, new))
    with pytest.raises(tubelet.TubeletError, match=message):
        list(tubelet.read("a.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("old.jsonl -o a.mp4", "holds no pictures"),
        ("old.jsonl -o a.xml", "does not state the frames' size"),
        ("old.jsonl -o old.jsonl", "is an input"),
        ("old.jsonl --start 9", "its last frame is at 0.08 s"),
        ("old.jsonl --source slow.mkv -o a.mp4", "its frame 1 is not at 0.040 s"),
        ("gone.jsonl", "cannot be read"),
        ("slow.mkv", "only .jsonl files"),
    ],
)
def test_refusals(capsys, arguments, message):
    write_video("slow.mkv", [SCENE.image(0)] * 3, times=[0, 1, 2])
    assert main(["replay", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().glob("a.*"))
