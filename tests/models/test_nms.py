import pytest
import torch

from tests.kernels import cases
from tubelet.models.nms import Nms


@pytest.mark.parametrize("case", ["none", "one", "thousand", "outside"])
def test_it_keeps_what_torchvision_does_in_each_group(case):
    ops = pytest.importorskip("torchvision.ops")
    boxes, scores, groups = cases.nms_inputs(case)
    expected = torch.zeros_like(scores)
    for frame in range(len(boxes)):
        for group in groups.unique():
            (members,) = torch.where(groups[frame] == group)
            kept = members[ops.nms(boxes[frame, members], scores[frame, members], 0.3)]
            expected[frame, kept] = scores[frame, kept]
    assert torch.equal(Nms(0.3)(boxes, scores, groups)[0], expected)


def test_nan_suppresses_nothing_and_the_first_of_equals_wins():
    boxes = torch.tensor([0.0, 0, 2, 2]).repeat(1, 4, 1)
    boxes[0, 1, 0] = torch.nan
    (scores,) = Nms(0.5)(
        boxes, torch.tensor([[torch.nan, 1, 0.5, 0.5]]), torch.zeros(1, 4, dtype=torch.int64)
    )
    assert scores.tolist() == [[0, 1, 0.5, 0]]
