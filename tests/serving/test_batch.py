import itertools
import json
import shutil
import signal
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.detectors.models import write_model
from tests.media.clips import noise, write_video
from tests.serving.staged import clip
from tubelet.bundles.bundle import SHIPPED
from tubelet.cli.main import main
from tubelet.media.outputs import Outputs
from tubelet.serving.batch.folder import Folder

NAMES = ["a.mkv", "a.mp4", "day 1/a.mp4", "day 1/街 [2]: 5%.MOV"]


@pytest.fixture(autouse=True)
def archive(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(NAMES):
        clip(Path("in", name), 5 * number, frames=3)


@pytest.fixture
def batch(capsys):
    def run(*options, source="in", output="out"):
        status = main(["batch", source, "-o", output, "--backend", "cpu", *options])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def results(folder="out"):
    files = (
        path
        for path in Path(folder).rglob("*")
        if path.is_file() and not {"receipts", "earlier"} & {*path.parts}
    )
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def set_aside():
    files = (path for path in Path("out/.tubelet/earlier").rglob("*") if path.is_file())
    return {"/".join(path.parts[4:]): path.read_text() for path in files}


def test_the_output_mirrors_the_input_with_the_results_of_single_runs(batch, alone):
    Path("in/notes.txt").write_text("not a video")
    Path("in/._a.mp4").write_text("what macOS leaves")
    status, summary = batch()
    assert status == 0
    assert results() == {f"{name}.jsonl": alone(Path("in", name)) for name in NAMES}
    assert len(set(results().values())) == len(NAMES)
    assert summary.startswith("4 videos: 4 tracked, 0 already done, 0 failed\n12 frames, ")
    assert "1 other files" in summary


def test_a_rerun_redoes_only_what_changed(batch):
    batch()
    shutil.copytree(SHIPPED, "moved")
    assert "0 tracked, 4 already done" in batch("--threads", "1", "--bundle", "moved")[1]
    clip(Path("in/a.mkv"), frames=5)
    Path("out/a.mp4.jsonl").write_text("cut")
    Path("out/day 1/a.mp4.jsonl").unlink()
    assert "3 tracked, 1 already done" in batch()[1]
    assert [len(text.splitlines()) for _, text in sorted(results().items())] == [5, 3, 3, 3]
    assert "4 tracked" in batch("--every", "2")[1]
    assert "4 tracked" in batch("--every", "2", "--format", "csv")[1]


def test_a_users_detector_counts_among_the_settings_by_its_content(batch):
    write_model(Path("own.onnx"), "yolo")
    Path("names.txt").write_text("a\nb\nc\n")
    options = "--detector", "own.onnx", "--labels", "names.txt"
    assert "4 tracked" in batch(*options)[1]
    assert "4 already done" in batch(*options)[1]
    Path("names.txt").write_text("x\ny\nz\n")
    assert "4 tracked" in batch(*options)[1]


def test_each_video_gets_its_events_and_counts_and_the_summary_their_totals(batch, capsys):
    for name in ("a.mp4", "b.mp4"):
        clip(Path("walks", name), frames=36)
    shapes = "--line", "=door=40,0,40,64", "--zone", "30,30,96,30,96,64,30,64"
    main(["track", "walks/a.mp4", "--backend", "cpu", *shapes, "--events", "events.csv"])
    capsys.readouterr()
    for done in ("2 tracked", "2 already done"):
        summary = batch(*shapes, source="walks")[1]
        assert done in summary
        assert "Across =door: left none; right 2 person\nVisits to zone 1: 2 person\n" in summary
    events = Path("events.csv").read_text()
    assert results()["b.mp4.events.csv"] == events
    assert results()["b.mp4.counts.csv"].splitlines() == [
        "name,event,label,count,seconds",
        "'=door,right,person,1,",
        f"zone 1,exit,person,1,{events.splitlines()[-1].split(',')[-1]}",
        "zone 1,enter,person,1,",
    ]
    assert "misses the frame" in batch("--line", "500,0,500,64", source="walks")[1]
    assert results() == {}


def test_a_bad_video_fails_alone_and_is_listed_each_time(batch):
    Path("in/bad.mp4").write_text("rubbish")
    Path("in/gone.mp4").symlink_to("nowhere.mp4")
    cut = write_video(Path("in/cut.mkv"), noise(12))
    cut.write_bytes(cut.read_bytes()[:-20_000])
    for counts in ("5 tracked, 0 already done, 2 failed", "0 tracked, 5 already done, 2 failed"):
        status, summary = batch()
        assert status == 1
        assert counts in summary
        assert "Failed: 'bad.mp4': not a video file" in summary
        assert "Failed: 'gone.mp4': cannot be read" in summary
        assert "Damaged: 'cut.mkv': the file is cut short" in summary
    assert set(results()) == {f"{name}.jsonl" for name in (*NAMES, "cut.mkv")}
    Path("in/bad.mp4").unlink()
    Path("in/gone.mp4").unlink()
    assert batch()[0] == 3


def test_a_signal_leaves_whole_results_and_a_rerun_goes_on(batch, monkeypatch):
    written = iter(range(100))
    write = Outputs.write

    def interrupted(outputs, frame):
        write(outputs, frame)
        if next(written) == 4:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Outputs, "write", interrupted)
    status, summary = batch()
    assert (status, list(results())) == (130, ["a.mkv.jsonl"])
    assert "1 tracked, 0 already done, 0 failed, 3 left" in summary
    assert "3 tracked, 1 already done" in batch()[1]


def test_a_full_disk_leaves_the_earlier_results_whole(batch, monkeypatch):
    batch()
    earlier = results()

    def fill_up(fs, source, target):
        Path(target).write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(LocalFileSystem, "put_file", fill_up)
    status, summary = batch("--mode", "live")
    assert (status, results(), set_aside()) == (1, {}, earlier)
    assert summary.count("No space left") == 4


def test_a_video_of_the_same_name_in_another_folder_replaces_nothing(batch, alone):
    batch()
    earlier = results()
    # Not even its size and time tell it from the first.
    twin = Path("in/a.mp4").read_bytes().replace(b"x264", b"x265")
    clip(Path("tuesday/b.mp4"))
    Path("tuesday/a.mp4").write_bytes(twin)
    shutil.copystat("in/a.mp4", "tuesday/a.mp4")
    status, summary = batch(source="tuesday")
    assert status == 1
    assert f"'a.mp4.jsonl' is the result of another video, {str(Path.cwd() / 'in/a.mp4')!r}" in summary
    assert results() == {**earlier, "b.mp4.jsonl": alone("tuesday/b.mp4")}
    assert "4 already done" in batch()[1]
    Path("out/a.mp4.jsonl").unlink()
    assert "1 tracked, 1 already done, 0 failed" in batch(source="tuesday")[1]


def test_an_archive_may_be_moved_or_copied(batch):
    batch()
    Path("in").rename("moved")
    assert "4 already done" in batch(source="moved")[1]
    shutil.copytree("moved", "copied", copy_function=shutil.copyfile)
    assert (batch(source="copied")[0], set_aside()) == (0, {})


def test_results_that_are_no_longer_current_are_kept_apart(batch, alone):
    """As when Tuesday's memory card is mounted where Monday's was."""
    batch("--format", "jsonl", "--format", "csv")
    earlier = results()
    clip(Path("in/a.mp4"), 20)
    Path("in/a.mkv").write_text("rubbish")
    clip(Path("in/new.mp4"))
    Path("out/new.mp4.jsonl").write_text("the user's own")
    status, summary = batch()
    stale = {name: text for name, text in earlier.items() if name.startswith("a.")}
    assert (status, set_aside()) == (1, {**stale, "new.mp4.jsonl": "the user's own"})
    assert "as no longer current: 'a.mkv.csv', 'a.mkv.jsonl', 'a.mp4.csv', 'a.mp4.jsonl', 'new" in summary
    fresh = {f"{name}.jsonl": alone(Path("in", name)) for name in ("a.mp4", "new.mp4")}
    assert results() == {name: text for name, text in earlier.items() if name not in stale} | fresh


def test_another_format_is_added_but_none_outlives_its_settings(batch):
    batch()
    batch("--format", "csv")
    assert "4 already done" in batch("--format", "csv", "--format", "jsonl")[1]
    batch("--every", "2")
    assert set(results()) == {f"{name}.jsonl" for name in NAMES}
    assert set(set_aside()) == {f"{name}.csv" for name in NAMES}


def test_a_receipt_that_names_no_folder_still_guards_its_result(batch):
    batch()
    earlier, path = results(), Path("out/.tubelet/receipts/a.mp4.json")
    receipt = json.loads(path.read_text())
    path.write_text(json.dumps({key: receipt[key] for key in ("settings", "video", "sizes", "frames")}))
    assert "4 already done" in batch()[1]
    clip(Path("tuesday/a.mp4"), 20)
    batch(source="tuesday")
    assert set_aside() == {"a.mp4.jsonl": earlier["a.mp4.jsonl"]}


def test_drafts_of_a_killed_run_are_cleared_and_a_living_run_loses_nothing_by_it(batch, monkeypatch):
    put_file, calls = LocalFileSystem.put_file, itertools.count()

    def raced(fs, source, target):
        put_file(fs, source, target)
        if next(calls) % 2:
            Folder.at("out").clear_drafts()

    monkeypatch.setattr(LocalFileSystem, "put_file", raced)
    assert batch()[0] == 0
    Path("out/.tubelet/drafts/0123").write_text("half")
    assert "4 already done" in batch()[1]
    assert set(results()) == {f"{name}.jsonl" for name in NAMES}


def test_drawn_videos_inside_the_input_are_not_taken_for_input(batch):
    options = "--format", "mp4", "--format", "json"
    batch(*options, output="in/out")
    assert len(json.loads(Path("in/out/a.mp4.json").read_text())["images"]) == 3
    assert Path("in/out/a.mp4.mp4").exists()
    assert batch(*options, output="in/out")[1].startswith("4 videos: 0 tracked, 4 already done")


def test_both_folders_may_be_on_another_file_system(batch, alone, tmp_path):
    store, root = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    for name in NAMES:
        store.pipe_file(f"{root}/in/{name}", Path("in", name).read_bytes())
    folders = {"source": f"memory://{root}/in", "output": f"memory://{root}/out"}
    assert batch(**folders)[0] == 0
    for name in NAMES:
        assert store.cat_file(f"{root}/out/{name}.jsonl").decode() == alone(Path("in", name))
    assert "4 already done" in batch(**folders)[1]
    store.pipe_file(f"{root}/in/{NAMES[-1]}", b"rubbish")
    assert "no longer current" in batch(**folders)[1]
    assert not store.exists(f"{root}/out/{NAMES[-1]}.jsonl")
    store.rm(root, recursive=True)


@pytest.mark.parametrize(
    ("options", "folders", "message"),
    [
        ("", {"source": "gone"}, "no such folder"),
        ("", {"source": "in/a.mp4"}, "use `tubelet track`"),
        ("", {"source": "empty"}, "holds no video"),
        ("", {"source": "nothing://me:secret@127.0.0.1/videos"}, "nothing:// cannot be opened"),
        ("", {"output": "in/a.mp4"}, "cannot be written"),
        ("--line 1,2,3", {}, "needs four numbers"),
        ("--format doc", {}, "choose from jsonl"),
        ("--format mp4", {"output": "in"}, "would be read as input"),
        ("--classes unicorn", {}, "class 'unicorn': unknown"),
    ],
)
def test_bad_input_is_one_line(batch, options, folders, message):
    Path("empty").mkdir()
    status, printed = batch(*options.split(), **folders)
    (line,) = printed.splitlines()
    assert status == 1
    assert message in line
    assert "secret" not in line
