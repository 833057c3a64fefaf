import pytest
import torch

from tubelet.models.paper.linear_tpn import LinearTpn


@pytest.mark.parametrize("window", [2, 5, 11])
def test_block_initialisation_reproduces_the_two_frame_model_for_each_later_frame(window):
    torch.manual_seed(0)
    pair, tpn, features = LinearTpn(16, 2), LinearTpn(16, window), torch.randn(2, 7, window, 16)
    tpn.initialise_from(pair)
    expected = torch.cat([pair(features[:, :, [0, frame]])[0] for frame in range(1, window)], 2)
    assert expected.shape == (2, 7, window - 1, 4)
    torch.testing.assert_close(tpn(features)[0], expected)


def test_only_a_two_frame_model_initialises_another():
    with pytest.raises(ValueError, match="2-frame model of 16 features"):
        LinearTpn(16, 5).initialise_from(LinearTpn(16, 3))


def test_a_window_of_one_frame_is_refused():
    with pytest.raises(ValueError, match="at least 2 frames"):
        LinearTpn(16, 1)
