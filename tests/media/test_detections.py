import json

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
    assert not len(detections.on_frame(0).scores)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("[" * 100_000, "line 1: not one JSON object", id="nested"),
        pytest.param(" " * 1_000_001, "line 1: longer than", id="long"),
        (line() + "\n" + line()[:30], "line 2: not one JSON object"),
        ("[]", '"frame" is missing'),
        (line(-1), "counted from 0"),
        (line("0"), "write numbers without quotes"),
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


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ([97, 40, 1], [0.97, 0.4, 0.01]),
        ([1.0001, 0.4, 0.3], [1, 0.4, 0.3]),
        ([55, 0.4, -0.2], [1, 0.4, 0]),
        ([-1, -1], [1, 1]),
    ],
)
def test_no_one_score_decides_how_the_others_are_read(tmp_path, given, read):
    assert with_scores(tmp_path, given).on_frame(0).scores == pytest.approx(read)


def test_boxes_in_fractions_of_the_frame_are_named(tmp_path):
    with pytest.raises(TubeletError, match="give pixels, not fractions"):
        load(tmp_path / "a.jsonl", line(box=[0.1, 0.2, 0.4, 0.9]))


@pytest.mark.parametrize(("frames", "passed_over"), [([0, 1, 2, 6, 7], []), ([0, 2, 4, 10], [1, 3, 9])])
def test_frames_are_passed_over_only_by_a_detector_that_skips(tmp_path, frames, passed_over):
    detections = load(tmp_path / "a.jsonl", "\n".join(map(line, frames)))
    assert [frame for frame in range(13) if not detections.offers(frame)] == passed_over
