import subprocess
import sys

import pytest

from tubelet.errors import TubeletError
from tubelet.media.mot import read_rows, read_sequence

CLEAN = "1,1,11,21,30,40,0.5,-1,-1,-1\n2,1,12.5,21,30,40,0.75,-1,-1,-1\n"
SEQINFO = "[Sequence]\nname=50% off\nframeRate=29.97\nseqLength=2\nimWidth=96\nimHeight=64\n"


def make_sequence(folder, truth, labels=None, info=SEQINFO):
    (folder / "gt").mkdir()
    (folder / "seqinfo.ini").write_text(info, encoding="utf-8")
    (folder / "gt/gt.txt").write_text(truth)
    if labels:
        (folder / "gt/labels.txt").write_text(labels)
    return folder


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\r\n"),
        "\ufeff\n# a comment\n" + CLEAN.replace("\n", "\n \n,,,\n"),
        CLEAN.replace(",-1", ""),
        "".join(reversed(CLEAN.splitlines(keepends=True))).strip(),
        CLEAN.replace("2,1,", "2.000e+00,1.0,"),
    ],
)
def test_files_as_people_have_them(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    rows = read_rows(tmp_path / "a.txt")
    assert (rows.frames.tolist(), rows.ids.tolist(), rows.scores.tolist()) == ([0, 1], [1, 1], [0.5, 0.75])
    assert rows.boxes.tolist() == [[10, 20, 40, 60], [11.5, 20, 41.5, 60]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("3,1,1,1,5", "5 columns"),
        ("#DIV/0!,1,1,1,5,5,1", "'#DIV/0!' is not"),
        ("3,1,1,1,5,five,1", "'five' is not"),
        ("3;1;1,5;1;5;5;1", "'1,5' is not"),
        ("3,1,nan,1,5,5,1", "'nan' is not"),
        ("3,1,1e99,1,5,5,1", "'1e99' is not"),
        ("0,1,1,1,5,5,1", "counted from 1"),
        ("3,1.5,1,1,5,5,1", "id 1.5"),
        ("3,1,1,1,-5,5,1", "negative"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "a.txt").write_text(f"{CLEAN}\n{line}\n")
    with pytest.raises(TubeletError, match=f"line 4: .*{message}"):
        read_rows(tmp_path / "a.txt")


def test_mot17_keeps_flagged_pedestrians(tmp_path):
    truth = "1,1,1,1,5,5,1,1,1\n1,2,1,1,5,5,0,1,1\n1,3,1,1,5,5,0,7,1\n1,4,1,1,5,5,1,3,1\n"
    sequence = read_sequence(make_sequence(tmp_path, truth, info="\ufeff" + SEQINFO))
    assert (sequence.name, sequence.frame_rate, sequence.source) == ("50% off", 29.97, tmp_path / "img1")
    assert sequence.truth.ids.tolist() == [1]
    assert sequence.ignored.labels.tolist() == ["ignored", "distractor", "ignored"]


def test_an_empty_last_cell_is_not_taken_for_a_thousands_comma_elsewhere(tmp_path):
    sequence = read_sequence(make_sequence(tmp_path, "1,1,5,100,5,5,1,1,\n2,1,5,100,5,5,1,1,1\n"))
    assert sequence.truth.boxes.tolist() == [[4, 99, 9, 104]] * 2


def test_mot15_has_positions_where_mot17_has_classes(tmp_path):
    sequence = read_sequence(make_sequence(tmp_path, "1,1,1,1,5,5,1,4.4,5.5,0\n1,2,1,1,5,5,1,7,5.5,0\n"))
    assert sequence.truth.labels.tolist() == ["person", "person"]


def test_labels_file(tmp_path):
    sequence = read_sequence(make_sequence(tmp_path, "1,1,1,1,5,5,1,2,1\n1,2,1,1,5,5,1,1,1\n", "car\nbus\n"))
    assert sequence.truth.labels.tolist() == ["bus", "car"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1,1,1,1,5,5,1,3,1", "car"], "no name on line 3"),
        (["3,1,1,1,5,5,1"], "the sequence has 2 frames"),
        (["1,1,1,1,5,5,1\n" * 2], "id 1 is on frame 1 .* 2 times"),
        ([CLEAN, None, SEQINFO.replace("seqLength=2", "")], "needs seqLength"),
        (["1,1,987,20,50,80,1,1,1\n2,1,1,002,20,50,80,1,1,1\n"], "line 2: .*thousands comma"),
        (["1,1,1,234.5,20,50,80,1,1,1\n"], "line 1: .*thousands comma"),
        (['1,1,"1,234",20,50,80,1\n'], "line 1: .*write 1,234 as 1234"),
        ([CLEAN, None, "frameRate=1"], "not an INI file"),
    ],
)
def test_bad_sequences(tmp_path, arguments, message):
    with pytest.raises(TubeletError, match=message):
        read_sequence(make_sequence(tmp_path, *arguments))


def test_needs_only_numpy():
    code = "import sys, tubelet.media.mot; sys.exit(bool({'av', 'PIL', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_real_mot17(footage):
    sequence = read_sequence(footage / "train/MOT17-09")
    assert (sequence.length, len(sequence.truth)) == (525, 5325)
