import sys
from dataclasses import astuple

import numpy as np
import pytest

from tests.media.clips import make_frame
from tubelet.errors import TubeletError
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import GroundTruth, Rows, read_rows, read_sequence

BOX, ELSEWHERE = [0, 0, 10, 10], [50, 50, 60, 60]
NOTHING = Rows.from_frames([])


def one_object(ids):
    return Rows.from_frames(make_frame(index, [BOX], ids=[track]) for index, track in enumerate(ids))


TRUTH = GroundTruth(one_object([1, 1, 1, 1]), NOTHING)


def test_perfect_tracks():
    assert astuple(score_tracks([(TRUTH, one_object([9] * 4))]).combined) == (100, 100, 100, 100, 100, 0)


def test_one_switch_halfway():
    scores = score_tracks([(TRUTH, one_object([1, 1, 2, 2]))]).combined
    assert astuple(scores) == pytest.approx((100 * 0.5**0.5, 100, 50, 75, 50, 1))


def test_sequences_are_combined_by_their_boxes():
    report = score_tracks([(TRUTH, TRUTH.truth), (GroundTruth(one_object([1]), NOTHING), NOTHING)])
    assert [scores.hota for scores in report.each] == [100, 0]
    assert report.combined.mota == pytest.approx(80)


@pytest.mark.parametrize(("label", "mota"), [("distractor", 100), ("ignored", 75)])
def test_only_distractors_excuse_a_box(label, mota):
    ignored = Rows.from_frames([make_frame(0, [ELSEWHERE], ids=[2], label=label)])
    frames = [make_frame(0, [BOX, ELSEWHERE]), *(make_frame(index, [BOX]) for index in (1, 2, 3))]
    assert score_tracks([(GroundTruth(TRUTH.truth, ignored), Rows.from_frames(frames))]).combined.mota == mota


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "trackeval.metrics", None)
    with pytest.raises(TubeletError, match=r'pip install "\.\[eval\]"'):
        score_tracks([(TRUTH, NOTHING)])


def test_agrees_with_trackevals_own_reading_of_mot17(tmp_path):
    import trackeval

    random = np.random.default_rng(0)
    frames, ids = (grid.ravel() for grid in np.mgrid[1:21, 1:7])
    classes = np.array([1, 1, 1, 7, 3, 12])[ids - 1]
    boxes = np.c_[12 * ids + frames, 5 * ids, np.full((len(ids), 2), 50)]
    truth = np.c_[frames, ids, boxes, classes == 1, classes, np.ones(len(ids))]
    noisy = boxes + random.normal(0, 5, boxes.shape)
    tracks = np.c_[frames, ids + 10 * (frames > 3 * ids), noisy, np.ones(len(ids)), -np.ones((len(ids), 3))]
    for path, table in (("s/gt/gt.txt", truth), ("t/data/s.txt", tracks[random.random(len(ids)) < 0.8])):
        (tmp_path / path).parent.mkdir(parents=True)
        np.savetxt(tmp_path / path, table[table[:, 0] != 9], "%g", ",")
    (tmp_path / "s/seqinfo.ini").write_text("[Sequence]\nframeRate=1\nseqLength=20\nimWidth=1\nimHeight=1")

    folders = {"GT_FOLDER": tmp_path, "TRACKERS_FOLDER": tmp_path, "TRACKERS_TO_EVAL": ["t"]}
    dataset = trackeval.datasets.MotChallenge2DBox(folders | {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"s": 20}})
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("t", "s"), "pedestrian")
    scores = score_tracks([(read_sequence(tmp_path / "s"), read_rows(tmp_path / "t/data/s.txt"))]).combined
    assert scores.hota == pytest.approx(100 * trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean())
    assert scores.mota == pytest.approx(100 * trackeval.metrics.CLEAR().eval_sequence(data)["MOTA"])
    assert scores.idf1 == pytest.approx(100 * trackeval.metrics.Identity().eval_sequence(data)["IDF1"])
