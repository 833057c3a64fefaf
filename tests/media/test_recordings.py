"""A camera's outputs: restarts, second runs, full disks and kills."""

import contextlib
import json
import os
import resource
import threading
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tubelet
from benchmarks import kills
from tests.media.clips import make_frame, noise, read
from tubelet.errors import TubeletError
from tubelet.media.outputs import FORMATS, IncompleteOutputError, Outputs
from tubelet.media.source import Source

IMAGES = noise(10)


class Camera(Source):
    name, files, width, height, frame_rate, length, live = "camera", (), 96, 64, 25, None, True

    def pictures(self):
        yield from ()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def give(outputs, count):
    for index in range(count):
        frame = make_frame(index, [[10, 20, 40, 60]], image=IMAGES[index % 10])
        outputs.write(replace(frame, wall_time=1e9 + frame.time))


def record(count, *names, **options):
    with Outputs(map(Path, names), Camera(), **options) as outputs:
        give(outputs, count)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_recording_is_never_overwritten():
    names, kept = [f"a{suffix}" for suffix in FORMATS], set()
    for count in (3, 4, 5):
        record(count, *names, tracks=Path("t.csv"), yolo=Path("set"))
        if count == 3:
            Path("a.mp4").chmod(0o600)
        assert kept < set(contents().values())
        kept = set(contents().values())
    assert len(kept) == 3 * 8
    assert len(list(Path().glob("set*/data.yaml"))) == 3
    assert len({path.name.split(".")[1] for path in Path().glob("*.*.*")}) == 2
    assert len(list(tubelet.read("a.jsonl"))) == 5
    assert Path("a.mp4").stat().st_mode & 0o777 == 0o600


def test_a_run_with_no_frame_touches_nothing():
    record(3, "a.jsonl", "a.xml")
    before = contents()
    record(0, "a.jsonl", "a.xml")
    assert contents() == before


def test_a_second_run_on_an_output_is_refused(monkeypatch):
    monkeypatch.setattr("tubelet.media.claims.LOCK_WAIT", 0)
    Path("link.jsonl").symlink_to("a.jsonl")
    with Outputs([Path("a.jsonl"), Path("a.json")], Camera()) as first:
        give(first, 2)
        with pytest.raises(TubeletError, match=r"link\.jsonl: another run is writing it"):
            record(9, "b.csv", "link.jsonl")
        record(1, "c.csv")  # which must not take the first's draft for a leftover
    assert sorted(contents()) == ["a.json", "a.jsonl", "c.csv", "link.jsonl"]
    assert len(list(tubelet.read("a.jsonl"))) == 2


def test_what_killed_runs_left_is_cleared():
    for name in (".tubelet-0123456789ab.part", ".tubelet-0123456789ab.lock", ".tubelet-0123456789ab.visits"):
        Path(name).touch()
        os.utime(name, (0, 0))
    Path(".tubelet-ba9876543210.part/images").mkdir(parents=True)
    Path(".tubelet-notes.part").touch()
    record(1, "a.csv")
    assert sorted(path.name for path in Path().iterdir()) == [".tubelet-notes.part", "a.csv"]


def test_files_are_whole_while_they_grow_and_are_synced_while_the_camera_is_silent(monkeypatch):
    synced = threading.Event()
    monkeypatch.setattr("tubelet.media.growing.SYNC_SECONDS", 0.01)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.set())
    with Outputs([Path("a.mp4"), Path("a.xml")], Camera()) as outputs:
        give(outputs, 60)
        assert 60 - 26 <= len(read("a.mp4")) < 60
        assert len(list(tubelet.read("a.xml.jsonl"))) == 60
        synced.clear()
        os.truncate("a.xml.jsonl", 0)
        assert synced.wait(60)
    assert sorted(contents()) == ["a.mp4", "a.xml"]
    assert len(read("a.mp4")) == 60


def test_an_error_loses_nothing():
    with pytest.raises(KeyboardInterrupt), Outputs([Path("a.json"), Path("a.xml")], Camera()) as outputs:
        give(outputs, 3)
        raise KeyboardInterrupt
    assert len(json.loads(Path("a.json").read_text())["images"]) == 3
    assert len(ElementTree.parse("a.xml").findall("track/box")) == 3


@contextlib.contextmanager
def largest_file(size):
    """As a full disk does, it lets a write succeed in part."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_whole_lines_and_fragments_and_the_other_outputs_go_on(monkeypatch):
    monkeypatch.setattr("tubelet.media.outputs.logger.disabled", True)  # pytest's capture is a file too
    with (
        pytest.raises(IncompleteOutputError, match=r"a\.mp4: cannot be written .*a\.jsonl"),
        largest_file(150_000),
    ):
        record(900, "a.jsonl", "a.txt", "a.mp4", "a.xml")
    assert 0 < len(read("a.mp4")) < len(list(tubelet.read("a.jsonl"))) < 900
    assert len(Path("a.txt").read_text().splitlines()) == 900
    assert len(ElementTree.parse("a.xml").findall("track/box")) == 900


def test_a_run_ends_when_its_last_output_fails():
    with pytest.raises(IncompleteOutputError), largest_file(1000):
        record(10**9, "a.jsonl")
    assert len(list(tubelet.read("a.jsonl"))) == 4


def test_a_camera_that_is_killed_and_restarted(tmp_path):
    def kill_when_recorded(folder, began):
        """Once this run has two seconds of frames with both objects."""
        path = folder / "a.jsonl"
        frames = list(tubelet.read(path)) if path.exists() and path.stat().st_size else []
        seen = [frame.time for frame in frames if frame.wall_time > began and len(frame) == 2]
        return seen and seen[-1] - seen[0] > 2

    result = kills.measure(tmp_path, [kill_when_recorded] * 2)
    assert (result["recordings"], result["parked_entries"], result["repeated_events"]) == (3, 1, 0)
    assert result["files_that_do_not_open"] == result["leftovers"] == 0
