from dataclasses import replace

import numpy as np
import pytest

from tests.media.clips import make_frame
from tubelet.evaluation.detection import average_precision
from tubelet.media.mot import Rows

A, B, C, MISS = ([left, 0, left + 10, 10] for left in (0, 20, 40, 90))


def rows(*frames, scores=None):
    found = Rows.from_frames(make_frame(index, boxes) for index, boxes in enumerate(frames))
    return found if scores is None else replace(found, scores=np.array(scores, np.float32))


def test_worked_example():
    # By score: hit, miss, hit, hit. Precision at the hits is 1, 2/3, 3/4; its envelope is 1, 3/4, 3/4.
    found = rows([A, MISS], [C, B], scores=[0.9, 0.8, 0.6, 0.7])
    assert average_precision([(rows([A], [A, B, C]), found)]) == pytest.approx((1 + 0.75 + 0.75) / 4)


def test_a_repeated_box_is_a_false_alarm():
    found = rows([A, A, B], scores=[0.9, 0.8, 0.7])
    assert average_precision([(rows([A, B]), found)]) == pytest.approx((1 + 2 / 3) / 2)


def test_half_overlap_is_enough_and_the_frame_must_match():
    assert average_precision([(rows([A]), rows([[0, 0, 10, 5]]))]) == 1
    assert average_precision([(rows([A]), rows([[0, 0, 10, 4.9]]))]) == 0
    assert average_precision([(rows([A]), rows([], [A]))]) == 0


def test_sequences_share_one_ranking():
    pairs = [(rows([A]), rows([A], scores=[0.5])), (rows([A]), rows([MISS], scores=[0.9])), (rows(), rows())]
    assert average_precision(pairs) == 0.25
