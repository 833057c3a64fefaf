"""The papers' measures, on cases worked by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.paper_small import fangs_truth
from tests.evaluation.test_detection import MISS, A, B, rows
from tests.paper import toy
from tubelet.cli.main import main
from tubelet.errors import TubeletError
from tubelet.evaluation.detection import average_precision, class_precisions, corloc, recall
from tubelet.evaluation.tubelets import tubelet_errors
from tubelet.media.datasets import find_sequences
from tubelet.media.results import read_results


def named(found, *labels):
    return replace(found, labels=np.array(labels))


def test_vid_asks_less_overlap_of_a_small_object_only():
    # A 10 x 10 box needs 100 / 400. From 25 x 25 on the formula is over 0.5, which then holds.
    small, large = rows([A]), rows([[0, 0, 100, 100]])
    for truth, box, found in (
        (small, [0, 0, 10, 2.6], 1),
        (small, [0, 0, 10, 2.4], 0),
        (large, [0, 0, 100, 49], 0),
        (large, [0, 0, 100, 51], 1),
    ):
        assert average_precision([(truth, rows([box]))], small_objects=True) == found


def test_each_class_has_its_own_precision():
    truth = named(rows([A, B]), "car", "dog")
    found = named(rows([A, A, B, MISS], scores=[0.9, 0.8, 0.7, 0.6]), "car", "dog", "dog", "cat")
    assert class_precisions([(truth, found)]) == {"car": 1, "dog": 0.5}


def test_corloc_takes_each_frames_best_box_and_averages_over_classes():
    cars = named(rows([A], [A], [A]), *["car"] * 3)
    found = named(rows([A, MISS], [A, MISS], scores=[0.9, 0.1, 0.1, 0.9]), *["car"] * 4)
    dog = named(rows([B]), "dog")
    assert corloc([(cars, found), (dog, dog)]) == pytest.approx((1 / 3 + 1) / 2)


def test_recall_needs_over_half_on_the_same_frame():
    assert recall([(rows([A, B], [A], [A]), rows([A, A, MISS], [[0, 0, 10, 5]], [], [A]))]) == 1 / 4


def test_the_errors_of_table_1():
    ideal = np.array([[0, 0, 10, 20], [0, 0, 10, 20]], np.float32)
    found = np.array([[2, 0, 12, 20], [0, 0, 10, 16]], np.float32)
    expected = {"MAD": (2 + 2 + 4) / 8, "MRD": (0.2 + 0.2 + 0.2) / 8, "IoU": (8 / 12 + 0.8) / 2}
    assert tubelet_errors(found, ideal) == pytest.approx(expected)


def test_vid_and_det_are_read_as_they_are_distributed(tmp_path):
    for frame, objects in enumerate([(1, 0), (), (1,)]):
        toy.write_imagenet(tmp_path, f"VID/val/snippet/{frame:06}", frame, objects)
    toy.write_imagenet(tmp_path, "DET/train/n02084071/n02084071_7", 0)
    snippet, still = find_sequences([tmp_path / "Data/VID/val", tmp_path / "Data/DET/train"])
    truth = snippet.truth
    assert (snippet.name, snippet.length, snippet.width) == ("snippet", 3, toy.WIDTH)
    assert (truth.frames.tolist(), truth.labels.tolist()) == ([0, 0, 2], ["car", "dog", "dog"])
    assert truth.boxes[:2].tolist() == still.truth.boxes.tolist() == toy.boxes(0).tolist()
    assert still.source.is_file()

    (tmp_path / "Annotations/VID/val/snippet/000001.xml").write_text("<annotation>")
    with pytest.raises(TubeletError, match=r"000001\.xml: not an ImageNet annotation"):
        find_sequences([tmp_path / "Data/VID/val"])
    with pytest.raises(TubeletError, match="no labelled sequence; name one split"):
        find_sequences([tmp_path])


def test_eval_scores_a_file_of_boxes_against_a_vid_snippet(tmp_path, capsys):
    toy.write_imagenet(tmp_path, "VID/val/snippet/000000", 0)
    car = {"id": 1, "label": "car", "score": 0.9, "box": toy.boxes(0)[0].tolist()}
    (found := tmp_path / "found.jsonl").write_text(json.dumps({"frame": 0, "objects": [car]}))
    assert main(["eval", str(tmp_path / "Data/VID/val/snippet"), str(found), "--boxes"]) == 0
    header, row = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (header, row) == (["mAP", "AP50", "CorLoc", "Recall"], ["snippet", *["50.0"] * 4])


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("train/TUD-Stadtmitte", 0.7025),
        ("train/PETS09-S2L1", 0.8799),
        ("val/TUD-Campus", 0.5949),
        ("val/ETH-Sunnyday", 0.4345),
        ("val/KITTI-17", 0.5295),
    ],
)
def test_motchallenges_own_detections_score_as_in_track_rnns_figure_5(footage, name, published):
    (sequence,) = find_sequences([footage / name])
    pair = fangs_truth(sequence), read_results(footage / name / "det/acf.txt")
    assert average_precision([pair]) == pytest.approx(published, abs=5e-4)
