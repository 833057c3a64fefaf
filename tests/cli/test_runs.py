"""What surrounds the engine in a run: checks, detections, damage, signals. A double stands in for it."""

import json
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.media.clips import make_frame, noise, read, write_video
from tubelet import api as video
from tubelet.cli.main import main
from tubelet.errors import TubeletError

OUTPUTS = ["-o", "a.jsonl", "-o", "a.json", "-o", "a.mp4"]


class LateStream:
    """Gives the detections back three frames late, as clip mode would."""

    def __init__(self, on_push):
        self.held, self.count, self.on_push = [], 0, on_push

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.held = []

    def look(self, image):
        return image

    def push(self, image, *, format, time, detections):
        self.on_push(self.count)
        self.held.append(
            make_frame(self.count, detections.boxes if detections else [], time=time, image=image)
        )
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

    def stream(**options):
        engine.options = options
        return LateStream(engine.on_push)

    engine.stream = stream
    monkeypatch.setattr(video, "Engine", lambda *bundle, **options: engine)
    return engine


def frame_counts():
    lines, coco = Path("a.jsonl").read_text().splitlines(), json.loads(Path("a.json").read_text())
    return {len(lines), len(coco["images"]), len(read("a.mp4"))}


def test_detections_reach_their_frame_and_the_summary_tells(engine, capsys):
    assert main(["track", "in.mkv", "--detections", "det.txt", "-o", "a.txt", *OUTPUTS]) == 0
    assert Path("a.txt").read_text().startswith("3,1,11.00,21.00,30.00,40.00,")
    assert frame_counts() == {20}
    assert [engine.options[name] for name in ("mode", "detector", "min_score")] == ["clip", False, 0.5]
    summary = capsys.readouterr().out
    assert summary.startswith("20 frames, 10 keyframes, ")
    assert "(cpu, fp32)\nTracks: 1 person\n" in summary


def test_a_damaged_file_keeps_its_frames_and_has_its_own_exit_code(capsys):
    Path("in.mkv").write_bytes(Path("in.mkv").read_bytes()[:-20_000])
    assert main(["track", "in.mkv", *OUTPUTS]) == 3
    (count,), (line,) = frame_counts(), capsys.readouterr().err.splitlines()
    assert "cut short" in line
    assert f"kept {count} frames of about 20" in line


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_valid_files_with_the_frames_done(engine, capsys, number):
    handler = signal.getsignal(number)
    engine.on_push = lambda index: index == 6 and signal.raise_signal(number)
    assert main(["track", "in.mkv", *OUTPUTS]) == 130
    assert frame_counts() == {7}
    assert capsys.readouterr().err == "tubelet: interrupted after 7 frames\n"
    assert signal.getsignal(number) == handler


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
