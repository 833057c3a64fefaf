import torch
from torch.testing import assert_close

from tubelet.models.fast.rescore import smoothing
from tubelet.models.fast.sighting import crowding, first_sighting, next_sighting, reckon
from tubelet.models.matching import mutual_best


def test_a_track_that_loses_its_first_choice_takes_its_second():
    affinity = torch.tensor([[[0.9, 0.8, 0.0], [0.85, 0.3, 0.0], [0.0, 0.0, 0.0]]])
    assert mutual_best(affinity)[0].tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_dead_reckoning_goes_on_at_the_speed_between_sightings():
    box, frames = torch.tensor([[[0.0, 0, 10, 20]]]), torch.tensor([[4.0]])
    sighting = next_sighting(
        first_sighting(box), box + torch.tensor([8.0, 4, 8, 4]), frames, torch.ones(1, 1)
    )
    assert reckon(sighting, 2 * frames)[0, 0].tolist() == [24, 12, 34, 32]


def test_only_real_detections_crowd_a_box():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [5, 0, 25, 10], [0, 0, 10, 9]]])
    assert_close(crowding(boxes, torch.tensor([[True, True, False]])), torch.tensor([[0.5, 0.25, 1]]))


def test_smoothing_takes_out_a_spike_and_ignores_frames_with_no_weight():
    line = (100 + 3 * torch.arange(21.0))[None, None, :, None].repeat(1, 1, 1, 4)
    shapes, weights = line.clone(), torch.ones(1, 1, 21)
    shapes[:, :, 10] += 10
    shapes[:, :, :2], weights[:, :, :2] = 0, 0
    smoothed = shapes + smoothing(shapes, weights, 4.0)
    assert (smoothed - line)[:, :, 2:].abs().max() < 1.5
