import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tubelet.bench import check
from tubelet.bundles.bundle import Bundle
from tubelet.cli.main import main
from tubelet.engine import diagnosis
from tubelet.engine.backends.select import open_backend
from tubelet.frame import Frame


def test_doctor_reports_every_back_end_and_what_auto_chooses(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert re.search(r"onnxruntime\S* +\d", report)
    assert re.search(r"cpu +works +(fp32|int8) on the CPU", report)
    for name in ("cuda", "tensorrt", "torch"):
        assert re.search(rf"{name} +(works +\w+ on |no +.+; )", report)
    assert report.endswith(f"auto chooses {open_backend(Bundle.open()).name}\n")


def test_it_names_the_crash_of_an_orin_with_offline_cores_before_it_happens(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    (tmp_path / "offline").write_text("4-7\n")
    script = (
        "import pathlib, platform, sys; platform.machine = lambda: 'aarch64';"
        "from tubelet.engine.backends import probes; probes.OFFLINE_CORES = pathlib.Path('offline');"
        "from tubelet.cli.main import main; sys.exit(main(['doctor']))"
    )
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    }
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert re.fullmatch(r"tubelet: .*cores 4-7 are; .*nvpmodel.*\n", done.stderr)


@pytest.fixture
def run_check(tmp_path, monkeypatch):
    """On the CPU alone, which keeps it quick."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(diagnosis, "try_backends", lambda *_: [diagnosis.Finding("cpu", True, "")])

    def run():
        status = main(["doctor", "--check", "--detector-size", "384"])
        return status, json.loads(Path("tubelet-check.json").read_text())

    return run


def test_check_tracks_the_clip_and_writes_a_report(run_check, capsys):
    status, report = run_check()
    result = report["check"]["cpu"]
    assert (status, result["passed"], [*result["modes"]]) == (0, True, ["live", "clip"])
    assert all(mode["objects"] >= 30 and mode["frames_per_second"] > 0 for mode in result["modes"].values())
    assert "onnxruntime" in str(report["machine"])
    assert re.search(r"cpu +passes .*live: \d+% of boxes agree", capsys.readouterr().out)


def trial(class_id=0, shift=0):
    boxes, classes = np.float32([[0, 0, 10, 10]]) + shift, np.array([class_id])
    frame = Frame(0, 0.0, True, None, boxes, classes, classes, classes, classes, classes, classes, (9, 9))
    return check.Trial("fp16", {"live": [frame]}, {"live": 1.0}, {"live": 1.0})


@pytest.mark.parametrize(
    "wrong", [trial(class_id=1), trial(shift=5), replace(trial(), error=f"{Path.home() / 'a.plan'}: gone")]
)
def test_check_fails_a_back_end_that_is_wrong_and_keeps_the_home_folder_out(run_check, monkeypatch, wrong):
    monkeypatch.setattr(check, "run_apart", lambda options, timed=True: wrong if timed else trial())
    status, report = run_check()
    assert (status, report["check"]["cpu"]["passed"]) == (1, False)
    assert report["check"]["cpu"]["error"] in (None, "~/a.plan: gone")


def test_a_back_end_that_crashes_is_a_finding():
    class Crash:
        def __reduce__(self):
            return os._exit, (1,)

    assert check.run_apart({"backend": Crash()}).error == "its process crashed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--check a.mp4", ".json file"),
        ("--check gone/a.json", ".json file"),
        ("--detector a.onnx", "--check"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(["doctor", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not list(tmp_path.iterdir())
