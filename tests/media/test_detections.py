import json

import numpy as np
import pytest

from tubelet.errors import TubeletError
from tubelet.media.detections import DetectionFile

LABELS = ("car", "person")


def load(path, text):
    path.write_text(text)
    return DetectionFile(path, LABELS)


def line(frame=0, **changes):
    return json.dumps(
        {"frame": frame, "objects": [{"label": "car", "score": 1, "box": [1, 2, 3, 4]} | changes]}
    )


def with_scores(folder, scores):
    return load(folder / "a.txt", "".join(f"1,-1,1,1,5,5,{score}\n" for score in scores))


def test_jsonl_in_any_order_with_frames_left_out(tmp_path):
    detections = load(tmp_path / "a.jsonl", f"{line(2, label='Person', score=0.5)}\n\n{line(0)}\n")
    assert [detections.on_frame(frame).class_ids.tolist() for frame in range(4)] == [[0], [], [1], []]
    assert detections.on_frame(2).boxes.tolist() == [[1, 2, 3, 4]]
    assert detections.on_frame(2).scores.tolist() == [0.5]
    assert detections.on_frame(1).boxes.shape == (0, 4)


def test_mot_rows_are_people(tmp_path):
    assert with_scores(tmp_path, [0.9]).on_frame(0).class_ids.tolist() == [1]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_an_empty_file_has_no_detections(tmp_path, name):
    detections = load(tmp_path / name, "")
    assert (len(detections.on_frame(0).scores), detections.min_score) == (0, None)


def test_scores_on_another_scale_keep_their_order(tmp_path):
    scores = with_scores(tmp_path, [-0.7, 20, 5, 139]).on_frame(0).scores
    assert np.argsort(scores).tolist() == [0, 2, 1, 3]
    assert scores[[2, 3]] == pytest.approx([0.9, 1], abs=0.01)
    assert with_scores(tmp_path, [-1, -1]).on_frame(0).scores.tolist() == [1, 1]


def test_the_default_score_suits_the_file(tmp_path):
    assert with_scores(tmp_path, [0.4, 0.99, 0.999]).min_score is None
    assert with_scores(tmp_path, [0.3, 0.7, 0.92]).min_score == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("[" * 100_000, "line 1: not one JSON object", id="nested"),
        pytest.param(" " * 1_000_001, "line 1: longer than", id="long"),
        (line() + "\n" + line()[:30], "line 2: not one JSON object"),
        ("[]", '"frame" is missing'),
        (line(-1), "counted from 0"),
        (line(box=[1, 2, 3]), "four numbers"),
        (line(box=[9, 9, 3, 3]), "not corners"),
        (line(score=float("nan")), '"score" is not a number'),
        (line(label=3), "not a class name"),
        (line(label="yeti"), "unknown class 'yeti'"),
    ],
)
def test_bad_lines(tmp_path, text, message):
    with pytest.raises(TubeletError, match=message):
        load(tmp_path / "a.jsonl", text)


def test_bad_files(tmp_path):
    with pytest.raises(TubeletError, match="No such file"):
        DetectionFile(tmp_path / "gone.txt", LABELS)
    with pytest.raises(TubeletError, match="jsonl files only"):
        load(tmp_path / "a.xml", "")
    (tmp_path / "a.txt").write_text("1,1,1,1,1,1,1", encoding="utf-16")
    with pytest.raises(TubeletError, match="save it as UTF-8"):
        DetectionFile(tmp_path / "a.txt", LABELS)
