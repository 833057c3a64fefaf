"""What surrounds the engine in a run: checks, detections, damage, signals. A double stands in for it."""

import functools
import json
import os
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.media.cameras import free_port
from tests.media.clips import make_frame, noise, read, write_video
from tubelet import api as video
from tubelet.cli.main import main
from tubelet.errors import TubeletError

OUTPUTS = ["-o", "a.jsonl", "-o", "a.json", "-o", "a.mp4"]


class LateStream:
    """Gives the detections back three frames late, as clip mode would."""

    backend, following, min_score, max_age = None, False, 0.5, 3

    def __init__(self, on_push):
        self.held, self.count, self.on_push = [], 0, on_push

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.held = []

    def anticipate(self, pixels, number):
        return pixels

    def prepare(self, pixels, format, time, detections, *_):
        self.on_push(self.count)
        self.began = self.began if self.count else time
        boxes = detections.boxes if detections else []
        self.held.append(make_frame(self.count, boxes, time=time - self.began, image=pixels))
        self.count += 1
        return [self.held.pop(0)] if len(self.held) > 3 else []

    def flush(self):
        return self.held


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("in.mkv", noise(20))
    Path("det.txt").write_text("3,-1,11,21,30,40,0.7\n")
    engine = SimpleNamespace(
        labels=("person",), backend=SimpleNamespace(name="cpu", precision="fp32"), on_push=lambda index: None
    )

    engine.function = lambda image: None

    def stream(**options):
        engine.options = options
        return LateStream(engine.on_push)

    engine.stream = stream
    monkeypatch.setattr(video, "Engine", lambda *bundle, **options: engine)
    monkeypatch.setattr(video, "drive", lambda backend, works: works)
    return engine


def frame_counts():
    lines, coco = Path("a.jsonl").read_text().splitlines(), json.loads(Path("a.json").read_text())
    return {len(lines), len(coco["images"]), len(read("a.mp4"))}


def test_detections_reach_their_frame_and_the_summary_tells(engine, capsys):
    assert main(["track", "in.mkv", "--detections", "det.txt", "-o", "a.txt", *OUTPUTS]) == 0
    assert Path("a.txt").read_text().startswith("3,1,11.00,21.00,30.00,40.00,")
    assert frame_counts() == {20}
    assert [engine.options[name] for name in ("mode", "detector", "images")] == ["clip", False, True]
    summary = capsys.readouterr().out
    assert summary.startswith("20 frames, 10 keyframes, ")
    assert "(cpu, fp32)\nTracks: 1 person\n" in summary


def test_a_damaged_file_keeps_its_frames_and_has_its_own_exit_code(capsys):
    Path("in.mkv").write_bytes(Path("in.mkv").read_bytes()[:-20_000])
    assert main(["track", "in.mkv", *OUTPUTS]) == 3
    (count,), (line,) = frame_counts(), capsys.readouterr().err.splitlines()
    assert "cut short" in line
    assert f"kept {count} frames of about 20" in line


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_valid_files_with_the_frames_done(engine, capsys, request, number):
    handler = signal.SIG_DFL
    request.addfinalizer(functools.partial(signal.signal, number, signal.signal(number, handler)))
    engine.on_push = lambda index: index == 6 and signal.raise_signal(number)
    assert main(["track", "in.mkv", *OUTPUTS]) == 130
    assert frame_counts() == {7}
    assert capsys.readouterr().err == "tubelet: interrupted after 7 frames\n"
    assert signal.getsignal(number) == handler


def test_nohup_keeps_a_run_going(engine, request):
    request.addfinalizer(
        functools.partial(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_IGN))
    )
    engine.on_push = lambda index: signal.raise_signal(signal.SIGHUP)
    assert main(["track", "in.mkv", "-o", "a.jsonl"]) == 0
    assert not engine.options["images"]


def test_a_part_keeps_the_files_numbers_and_times_and_gets_clock_times():
    Path("det.txt").write_text("".join(f"{n},-1,11,21,30,40,0.7\n" for n in range(1, 21)))
    part = "--start 0.5 --end 0:00.7 --start-time 2027-01-04T08:00+01:00 --detections det.txt -o a.xml"
    assert main(["track", "in.mkv", *part.split(), *OUTPUTS]) == 0
    lines = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert [(line["frame"], line["time"]) for line in lines] == [(n, n / 25) for n in range(13, 18)]
    assert lines[0]["wall_time"] == "2027-01-04T08:00:00.520+01:00"
    assert [picture.time for picture in read("a.mp4")] == pytest.approx([n / 25 for n in range(5)])
    assert '<box frame="18" keyframe="1" outside="1"' in Path("a.xml").read_text()


def test_an_address_can_come_from_the_environment(monkeypatch, capsys):
    monkeypatch.setenv("DOOR", f"rtsp://me:secret@127.0.0.1:{free_port()}/a")
    assert main(["track", "env:DOOR"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "the connection was refused" in line
    assert "secret" not in line


@pytest.mark.parametrize(("kind", "status"), [("full", 4), ("pipe", 0), ("closed", 0)])
def test_standard_output_that_cannot_be_written_costs_no_result(monkeypatch, capsys, kind, status):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, Path("/dev/full").open("w") as full:
        monkeypatch.setattr("sys.stdout", {"full": full, "pipe": pipe, "closed": None}[kind])
        assert main(["track", "in.mkv", *OUTPUTS]) == status
    assert frame_counts() == {20}
    assert len(capsys.readouterr().err.splitlines()) == (kind == "full")


def test_a_failure_midway_leaves_the_earlier_output(engine):
    Path("a.txt").write_text("earlier")
    engine.on_push = lambda index: 1 / (index - 6)
    with pytest.raises(ZeroDivisionError):
        main(["track", "in.mkv", "-o", "a.txt"])
    assert Path("a.txt").read_text() == "earlier"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("track gone.mp4", "no such file"),
        ("track det.txt", "not a video file"),
        ("track in.mkv -o gone/a.txt", "does not exist"),
        ("track in.mkv --detections det.txt -o det.txt", "is an input"),
        ("track in.mkv --detections gone.txt", "cannot be read"),
        ("track in.mkv --start 2 --end 1", "is not after"),
        ("track in.mkv --yolo .", "is not empty"),
        ("track in.mkv --sample-rate 2", "only a data set"),
        ("track env:NO_SUCH_CAMERA", "is not set"),
        ("follow in.mkv --box 200,0,300,50", "outside the frame, which is 96x64"),
    ],
)
def test_bad_input_is_one_line_before_any_model_loads(engine, capsys, arguments, message):
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not hasattr(engine, "options")


def test_python_callers_get_errors_at_the_call(engine):
    with pytest.raises(TubeletError, match="no such file"):
        video.track("gone.mp4")
    with pytest.raises(TubeletError, match="an engine has its own"):
        video.track("in.mkv", engine=engine, threads=2)


def test_leaving_the_loop_early_ends_the_decoding_thread():
    for _ in video.track("in.mkv"):
        assert any("tubelet-decode" in thread.name for thread in threading.enumerate())
        break
    assert not any("tubelet-decode" in thread.name for thread in threading.enumerate())
