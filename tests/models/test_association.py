import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from tubelet.models.fast.camera import CameraMotion
from tubelet.models.fast.columns import Life
from tubelet.models.fast.life_cycle import VOTES, Update, vote
from tubelet.models.fast.observation import crowding, first_observation, next_observation, predict
from tubelet.models.fast.smoothing import smooth
from tubelet.models.fast.thumbnail import Thumbnail
from tubelet.models.matching import mutual_best
from tubelet.models.wiring import wire


def test_a_track_that_loses_its_first_choice_takes_its_second():
    affinity = torch.tensor([[[0.9, 0.8, 0.0], [0.85, 0.3, 0.0], [0.0, 0.0, 0.0]]])
    assert mutual_best(affinity)[0].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_only_real_detections_crowd_a_box():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [5, 0, 25, 10], [0, 0, 10, 9]]])
    assert_close(crowding(boxes, torch.tensor([[True, True, False]])), torch.tensor([[0.5, 0.25, 1]]))


@pytest.mark.parametrize(
    ("before", "after"), [([20.0, 20, 40, 40], [50.0, 20, 70, 40]), ([0.0, 20, 9, 40], [19.0, 20, 39, 40])]
)
def test_a_prediction_goes_on_at_the_objects_speed_even_if_the_frame_cut_it_off(before, after):
    before, after, second = torch.tensor([[before]]), torch.tensor([[after]]), torch.ones(1, 1)
    observed = next_observation(first_observation(before), after, second, second, torch.full((4,), 500.0))
    assert_close(predict(observed, 2 * second), after + torch.tensor([60.0, 0, 60, 0]), atol=0.5, rtol=0)


def test_smoothing_lowers_a_spike_and_ignores_entries_with_no_weight():
    line = (3 * torch.arange(21.0)[:, None] + torch.tensor([0, 0, 100, 100]))[None, None]
    boxes, weights = line.clone(), torch.ones(1, 1, 21)
    boxes[:, :, 10] += torch.tensor([-5, -5, 5, 5])
    boxes[:, :, :2], weights[:, :, :2] = 0, 0
    assert (smooth(boxes, weights, 0.1 * torch.arange(21.0)[None, None]) - line)[:, :, 2:].abs().max() < 2.2


def test_a_class_keeps_its_votes_among_many_others():
    votes = torch.zeros(1, 1, 2, VOTES)
    for label in (70_000, 70_000, 1, 2, 3, 4, 5, 6, 70_000):
        votes = vote(votes, torch.tensor([[label]]), torch.ones(1, 1))
    assert (70_000, 3) in zip(*votes[0, 0].tolist(), strict=True)


@pytest.mark.parametrize("motion", [(0, 0, 0), (3, -1.5, 0), (-70, 21, 0), (12, 4, 0.03)])
def test_the_cameras_motion_is_found(motion):
    noise = torch.randn(1, 3, 24, 36, generator=torch.Generator().manual_seed(0))
    before, (x, y, zoom) = functional.interpolate(noise, (384, 576), mode="bicubic"), motion
    back = torch.tensor([[[1, 0, -x / 288], [0, 1, -y / 192]]]) / (1 + zoom)
    after = functional.grid_sample(
        before, functional.affine_grid(back, before.shape, False), align_corners=False
    )
    reference, now = (Thumbnail(384, 576)(each, torch.zeros(1, 4, 48, 72))[0] for each in (before, after))
    (camera,) = CameraMotion(384, 576)(
        now, reference, torch.zeros(1, 4, 4), torch.zeros(1, 4, len(Life._fields))
    )
    assert camera[0, :2].tolist() == pytest.approx([x, y], abs=0.6)
    assert camera[0, 2].item() == pytest.approx(zoom, abs=0.005)


def test_a_stage_is_wired_by_its_parameters_names():
    step = wire("update", Update, boxes="traced")
    assert step.inputs[:2] == step.outputs[:2] == ("traced", "history")
    with pytest.raises(ValueError, match="Update has no box"):
        wire("update", Update, box="traced")
