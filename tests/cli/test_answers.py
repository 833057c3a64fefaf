"""Whole runs through the real engine: counts, tables, CVAT, cameras and the window."""

import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tubelet
from tests.engine.scenes import Scene
from tests.media.cameras import PASSWORD, publishing, rtsp_server, write_feed
from tests.media.clips import make_frame, read, write_video
from tests.programs import require
from tubelet.cli.main import main
from tubelet.media.outputs import Outputs
from tubelet.media.source import Picture, Source

SCENE = Scene(count=1, columns=1, cell=160, speed=3)
SCENE.phases[:] = -0.5, 0  # from left to right, across x = 80
TRACK = "track in.mkv --backend cpu --threads 1 --every 3 --detections det.jsonl --labels names.txt"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("in.mkv", [SCENE.image(index) for index in range(22)])
    Path("names.txt").write_text("=fish&chips\n")
    with Path("det.jsonl").open("w") as file:
        for index in range(22):
            found = {"label": "=fish&chips", "score": 0.99, "box": SCENE.boxes(index)[0].tolist()}
            print(json.dumps({"frame": index, "objects": [found]}), file=file)


def rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_counts_reach_the_summary_the_events_and_the_video(capsys):
    shapes = "--line door=81,0,81,160 --zone 0,60,65,60,65,160,0,160"
    assert main(f"{TRACK} {shapes} --events e.csv --tracks t.jsonl -o a.mp4 -o a.csv".split()) == 0
    summary = capsys.readouterr().out
    assert (
        "Across door: left none; right 1 =fish&chips\nVisits to zone 1: 1 =fish&chips, 0.2 s in all"
        in summary
    )
    events = rows("e.csv")
    assert [(e["name"], e["event"], e["label"]) for e in events] == [
        (*pair, "'=fish&chips") for pair in (("zone 1", "enter"), ("zone 1", "exit"), ("door", "right"))
    ]
    assert abs(int(events[2]["frame"]) - 11) <= 1
    track = json.loads(Path("t.jsonl").read_text())
    assert [track[key] for key in ("id", "label", "frames", "last_time")] == [1, "=fish&chips", 22, 0.84]
    assert [row["detected"] for row in rows("a.csv")[:4]] == ["1", "0", "0", "1"]
    assert np.median(read("a.mp4")[0].image[30:55, 81]) > 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--events e.csv", "nothing to count"),
        ("--line 0.1,0.1,0.9,0.9", "give pixels"),
        ("--line 200,0,200,99", "misses the frame, which is 160x160"),
        ("--line a=1,1,9,9 --line a=2,2,8,8", "same name"),
        ("--tracks t.mp4", "end the name with .csv, .jsonl"),
        ("--tracks a.csv -o a.csv", "given twice"),
        ("--detector a.onnx", "one or the other"),
        ("--budget 2", "from 0.02 to 1"),
        ("--camera", "only a pipe"),
        ("--show", "--show: "),
    ],
)
def test_refusals(arguments, message, capsys, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert main(f"{TRACK} {arguments}".split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("held", [1, 250])
def test_cvat_gets_whole_tracks_that_are_outside_wherever_they_are_not_shown(monkeypatch, held):
    monkeypatch.setattr("tubelet.media.cvat.MOST_HELD", held)
    box = [[1, 2, 30, 40]]
    frames = [make_frame(0, box), make_frame(1), make_frame(2, box, label="a<b", ended=[1])]
    with Outputs([Path("a.xml")], tubelet.open_source("in.mkv")) as outputs:
        for frame in [*frames, make_frame(3, box, ids=[2])]:
            outputs.write(frame)
    root = ElementTree.parse("a.xml").getroot()
    tracks = {t.get("label"): [(b.get("frame"), b.get("outside")) for b in t] for t in root.iter("track")}
    assert tracks == {"a<b": [("0", "0"), ("1", "1"), ("2", "0"), ("3", "1")], "person": [("3", "0")]}
    assert [name.text for name in root.iterfind("meta/task/labels/label/name")] == ["a<b", "person"]
    assert root.find("track/box").get("ybr") == "40.00"


@pytest.mark.parametrize(("gap", "ids"), [(0.5, [1]), (300.0, [2])])
def test_a_long_gap_ends_the_tracks_and_no_frame_is_invented(gap, ids):
    class Flaky(Source):
        name, files, width, height, frame_rate, length, live = "camera", (), 160, 160, 25, None, True

        def pictures(self):
            for index in range(8):
                time = index / 25 + gap * (index >= 4)
                yield Picture(SCENE.image(index), time, index, 1e9 + time, gap=gap * (index == 4))

    frames = list(tubelet.track(Flaky(), mode="clip", every=2, detector=SCENE.detect, backend="cpu"))
    assert [(f.index, f.gap, f.wall_time) for f in frames] == [
        (i, gap * (i == 4), 1e9 + f.time) for i, f in enumerate(frames)
    ]
    assert (len(frames), frames[-1].ids.tolist()) == (8, ids)


def test_a_camera_is_tracked_into_a_growing_file_until_a_signal(tmp_path, capsys):
    def stop_when_written():
        while not done.wait(0.02):
            if Path("a.jsonl").exists() and Path("a.jsonl").read_text().count('"id"') > 3:
                return os.kill(os.getpid(), signal.SIGINT)

    feed, done, began = write_feed("feed.mp4", [SCENE.image(0)] * 20, 20), threading.Event(), time.time()
    with rtsp_server(tmp_path) as url, publishing(url, feed):
        threading.Thread(target=stop_when_written).start()
        try:
            box = ",".join(map(str, SCENE.boxes(0)[0]))
            assert main(f"follow {url} --box {box} --backend cpu -o a.jsonl --tracks t.csv".split()) == 0
        finally:
            done.set()
    last = json.loads(Path("a.jsonl").read_text().splitlines()[-1])
    assert began < datetime.fromisoformat(last["wall_time"]).timestamp() < time.time()
    assert rows("t.csv")[0]["last_wall_time"] == last["wall_time"]
    printed = "".join(capsys.readouterr())
    assert "frames dropped, 0 gaps" in printed
    assert PASSWORD not in printed + Path("a.jsonl").read_text()


def test_the_window_shows_the_frame_and_its_close_button_stops_the_run(monkeypatch):
    require("Xvfb")
    pytest.importorskip("tkinter")
    code = """
import tubelet
from tests.media.clips import make_frame
from tubelet.media.preview import Preview

preview = Preview(tubelet.open_source("in.mkv"))
preview.on_close(lambda: print("stopped"))
preview.write(make_frame(0))
print(*preview.window.call(preview.window.winfo_children()[0]["image"], "get", 5, 5))
preview.window.call(preview.window.protocol("WM_DELETE_WINDOW"))
preview.close()
"""
    # In a process of its own, since Tk ends the process whose display goes away.
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True
    ) as display:
        try:
            monkeypatch.setenv("DISPLAY", f":{display.stdout.readline().strip()}")
            monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
            assert subprocess.check_output([sys.executable, "-c", code], text=True) == "200 40 40\nstopped\n"
        finally:
            display.terminate()
