import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from tubelet.models.paper import inception


@pytest.mark.parametrize(
    ("part", "given", "gives", "gflop"),
    [
        (inception.trunk, (1, 3, 600, 900), (1, 608, 38, 57), 36),
        (inception.tail, (300, 608, 14, 14), (300, 1024), 230),
    ],
)
def test_the_papers_workload_has_its_size_and_cost(part, given, gives, gflop):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        assert part()(torch.empty(given)).shape == gives
    assert counter.get_total_flops() / 1e9 == pytest.approx(gflop, rel=0.02)


def test_batch_norm_stays_frozen_in_training_and_folds_into_the_convolution():
    torch.manual_seed(0)
    layer, x = inception.Conv(3, 5, 3, 2).train(), torch.randn(2, 3, 9, 8)
    for buffer in layer.buffers():
        buffer.uniform_(0.1, 1)
    expected = functional.conv2d(x, *layer.folded(), stride=2, padding=1).relu()
    for _ in range(2):
        torch.testing.assert_close(layer(x), expected)
    assert [name for name, _ in layer.named_parameters()] == ["conv.weight"]
