import csv
import errno
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from tests.media.clips import make_frame, scene, write_video
from tubelet.errors import TubeletError
from tubelet.media.outputs import FORMATS, IncompleteOutputError, Outputs
from tubelet.media.reader import open_source
from tubelet.media.results import read_results
from tubelet.media.writers import CsvWriter

FRAMES = [make_frame(0, [[10, 20.5, 40, 60]]), make_frame(1), make_frame(2, [[12, 20, 42, 60]])]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return open_source(write_video(tmp_path_factory.mktemp("source") / "in.mp4", [scene()] * 3))


def write(paths, source, frames=FRAMES):
    with Outputs(paths, source) as outputs:
        for frame in frames:
            outputs.write(frame)
    return paths[0]


def test_jsonl_has_a_line_for_every_frame(tmp_path, source):
    assert write([tmp_path / "a.jsonl"], source).read_text().splitlines()[:2] == [
        '{"frame":0,"time":0.0,"keyframe":true,'
        '"objects":[{"id":1,"label":"person","score":0.98,"box":[10.0,20.5,40.0,60.0],"detected":true,'
        '"class_id":0}],"size":[96,64]}',
        '{"frame":1,"time":0.04,"keyframe":false,"objects":[],"size":[96,64]}',
    ]


def test_mot_counts_from_one(tmp_path, source):
    first, _ = write([tmp_path / "a.TXT"], source).read_text().splitlines()
    assert first == "1,1,11.00,21.50,30.00,39.50,0.9800,-1,-1,-1"


@pytest.mark.parametrize(("label", "cell"), [("=1+1", "'=1+1"), ("@a", "'@a"), ('a,"b"', 'a,"b"')])
def test_csv_labels_stay_text(tmp_path, source, label, cell):
    path = write([tmp_path / "a.csv"], source, [make_frame(0, [[1, 2, 3, 4]], label=label)])
    (row,) = csv.DictReader(path.read_text().splitlines())
    assert (row["label"], row["id"], row["y1"]) == (cell, "1", "4.0")


def test_coco_loads_in_pycocotools(tmp_path, source):
    coco = COCO(write([tmp_path / "a.json"], source))
    assert [image["frame_id"] for image in coco.imgs.values()] == [0, 1, 2]
    (annotation,) = coco.imgToAnns[3]
    assert (annotation["bbox"], annotation["track_id"]) == ([12, 20, 30, 40], 1)
    assert coco.cats[annotation["category_id"]]["name"] == "person"


def test_coco_with_no_object(tmp_path, source):
    assert json.loads(write([tmp_path / "a.json"], source, [make_frame(0)]).read_text())["annotations"] == []


@given(st.lists(st.lists(st.tuples(*[st.floats(0, 4000)] * 4), max_size=3), min_size=1, max_size=4))
def test_what_is_written_reads_back(tmp_path_factory, source, boxes):
    frames = [make_frame(i, [(x, y, x + w, y + h) for x, y, w, h in each]) for i, each in enumerate(boxes)]
    paths = [tmp_path_factory.getbasetemp() / name for name in ("back.txt", "back.jsonl")]
    write(paths, source, frames)
    for rows in map(read_results, paths):
        for frame in frames:
            assert rows.on_frame(frame.index).ids.tolist() == frame.ids.tolist()
            np.testing.assert_allclose(rows.on_frame(frame.index).boxes, frame.boxes, atol=0.01)


def test_a_failed_run_leaves_earlier_outputs_and_nothing_else(tmp_path, source):
    paths = [tmp_path / f"a{suffix}" for suffix in FORMATS]
    for path in paths:
        path.write_text("earlier")

    def failing():
        yield FRAMES[0]
        raise RuntimeError

    with pytest.raises(RuntimeError):
        write(paths, source, failing())
    write(paths, source, [])
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "earlier")


def test_a_full_disk_is_named_and_spares_the_other_outputs(tmp_path, source, monkeypatch):
    def close(self):
        self._file.close()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(CsvWriter, "close", close)
    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(IncompleteOutputError, match=r"a\.csv: cannot be written \(No space"):
        write([tmp_path / "a.txt", tmp_path / "a.csv"], source)
    assert len(read_results(tmp_path / "a.txt")) == 2
    assert (tmp_path / "a.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_link_is_written_through_and_the_mode_is_kept(tmp_path, source):
    (tmp_path / "real.txt").touch(0o600)
    (tmp_path / "link.txt").symlink_to("real.txt")
    assert write([tmp_path / "link.txt"], source).is_symlink()
    assert len(read_results(tmp_path / "real.txt")) == 2
    assert (tmp_path / "real.txt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.avi"], "unknown output format"),
        (["a.txt", "folder.csv/../a.txt"], "given twice"),
        (["gone/a.txt"], "does not exist"),
        (["folder.csv"], "is a folder"),
        (["link.mp4"], "is an input"),
        (["det.txt"], "is an input"),
        (["x" * 300 + ".txt"], "cannot be written"),
    ],
)
def test_bad_outputs_are_refused_at_once(tmp_path, monkeypatch, source, names, message):
    monkeypatch.chdir(tmp_path)
    Path("folder.csv").mkdir()
    Path("det.txt").touch()
    Path("link.mp4").symlink_to(source.files[0])
    with pytest.raises(TubeletError, match=message):
        Outputs(map(Path, names), source, inputs=[Path("det.txt")])
