import pytest
import torch
from torch.nn import functional

from tests.kernels import cases
from tubelet.models.pooling import BilinearPool, MaxPool


@pytest.mark.parametrize("case", [case for case in cases.BOX_CASES if case != "nan"])
@pytest.mark.parametrize("grid", [1, 7, 14])
def test_max_pool_equals_torchvisions(case, grid):
    ops = pytest.importorskip("torchvision.ops")
    features, boxes = cases.max_inputs(case, 3)
    features[:, ::3, ::2] = torch.nan
    expected = ops.roi_pool(features.permute(0, 3, 1, 2), list(boxes), grid, 1 / 4)
    assert torch.equal(MaxPool(grid, 4)(features, boxes)[0].flatten(0, 1), expected.permute(0, 2, 3, 1))


def test_max_pool_sends_the_gradient_to_the_largest_cell():
    features = torch.tensor([[1.0, 4.0], [3.0, 2.0]]).reshape(1, 2, 2, 1).requires_grad_()
    MaxPool(1, 1)(features, torch.tensor([[[0.0, 0, 1, 1]]]))[0].sum().backward()
    assert features.grad.flatten().tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("level", range(len(cases.LEVELS)))
def test_bilinear_pool_samples_its_level_as_grid_sample_does(level):
    features, boxes, levels = cases.bilinear_inputs("outside", 3, each=1)
    height, width, _ = cases.LEVELS[level]
    cells = features.split([h * w for h, w, _ in cases.LEVELS], 1)[level]
    steps = torch.tensor([-2 / 3, 0, 2 / 3])  # the middles of three bins over twice the box
    offsets = torch.cartesian_prod(steps, steps).flip(1)
    points = (boxes[..., :2] + boxes[..., 2:]) / 2 + (boxes[..., 2:] - boxes[..., :2]) * offsets
    points = points / torch.tensor([cases.WIDTH, cases.HEIGHT]) * 2 - 1
    expected = functional.grid_sample(cells.mT.unflatten(2, (height, width)), points, align_corners=False)
    (pooled,) = BilinearPool(cases.LEVELS, 3, 2.0)(features, boxes, torch.full_like(levels, level))
    torch.testing.assert_close(pooled[:, :, 0], expected.permute(0, 2, 3, 1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_box_that_is_not_finite_pools_zeros(value):
    box, features = torch.tensor([[[1.0, 1, value, 3]]]), torch.ones(1, 4, 4, 2)
    assert not MaxPool(2, 1)(features, box)[0].any()
    assert not BilinearPool([[4, 4, 1]], 2, 1)(features.flatten(1, 2), box[None], torch.tensor([[0]]))[
        0
    ].any()
