import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch.nn import functional

from tubelet.bundles.download import LONGEST_WAIT
from tubelet.models.boxes import encode
from tubelet.models.paper import inception
from tubelet.models.paper.backbones import Backbone
from tubelet.models.paper.heads import TubeletClassifier
from tubelet.models.paper.linking import Link
from tubelet.models.paper.networks import PaperNetworks
from tubelet.models.paper.settings import ALEXNET, PaperSettings
from tubelet.models.paper.tpn import Tpn, windows
from tubelet.models.paper.track_rnn import around, motion_prior, remember, search, search_pattern
from tubelet.training.paper.proposals import selective_search
from tubelet.training.paper.stored_pooling import pool_stored
from tubelet.training.paper.targets import occluded, panned

TINY = PaperSettings(("thing",), backbone="test_resnet", stride=8, grid=2, regressor="linear")


@pytest.fixture(scope="module")
def tpn():
    torch.manual_seed(0)
    return Tpn(TINY).eval()


@given(st.integers(0, 2**32))
def test_decoding_inverts_encoding(tpn, seed):
    torch.manual_seed(seed)
    corner = 400 * torch.rand(1, 6, 5, 2)
    boxes = torch.cat([corner, corner + 10 + 190 * torch.rand_like(corner)], -1)
    tpn.mean.normal_(0, 0.1)
    tpn.std.uniform_(0.01, 0.3)
    normalised = (encode(boxes[:, :, :1], boxes[:, :, 1:]) - tpn.mean) / tpn.std
    decoded, _ = tpn.decoder()(boxes[:, :, 0], normalised, torch.tensor([[900.0, 600.0]]))
    torch.testing.assert_close(decoded, boxes[:, :, 1:], atol=1e-3, rtol=0)


def test_neighbouring_windows_share_a_frame():
    assert [frames[0] + 1 for frames in windows(20, 5)] == [1, 5, 9, 13, 17]
    assert windows(4, 3) == [[0, 1, 2], [2, 3, 3]]


@pytest.mark.parametrize("frames", [1, 2, 5, 12])
@torch.no_grad()
def test_windows_chain_to_any_length_and_a_box_does_not_grow(tpn, frames):
    tpn.std.zero_()
    tpn.mean.zero_()[:, 0] = 0.1 * torch.arange(1, 5)  # a tenth of its width a frame
    anchor, maps = torch.tensor([[10.0, 10, 30, 40]]), torch.rand(frames, tpn.backbone.channels, 8, 12)
    expected = anchor + torch.arange(frames)[:, None] * torch.tensor([2, 0, 2, 0])
    torch.testing.assert_close(tpn.tubelets(maps, anchor, torch.tensor([96.0, 64]))[0], expected)


@pytest.mark.parametrize("decoder", [True, False])
def test_the_first_frame_depends_on_the_last_in_the_ed_lstm_alone(decoder):
    torch.manual_seed(0)
    features = torch.randn(2, 6, 8, requires_grad=True)
    logits, _ = TubeletClassifier(8, 4, 3, decoder=decoder)(features)
    logits[0, 0, 0].backward()
    assert features.grad[0, -1].any() == decoder
    assert not features.grad[1].any()


def test_the_default_networks_have_the_published_sizes():
    with torch.device("meta"):
        ours = PaperNetworks(PaperSettings(("class",) * 30, regressor="linear", temporal="ed-lstm"))
        theirs = PaperNetworks(PaperSettings(("person",), backbone=ALEXNET, track_rnn=True))
        assert theirs.base.trunk(torch.empty(1, 3, 224, 224)).shape == (1, 256, 13, 13)
    assert ours.tpn.regressor.layer.weight.shape == (4 * 4, 5 * 1024)
    assert ours.classifier.heads.classify.weight.shape == (31, 1024)
    assert not set(ours.tpn.parameters()) & set(ours.base.parameters())
    assert theirs.track_rnn.gru.from_input.weight.shape == (3 * 128, 4096)


def test_bn_inception_loads_weights_by_caffes_names_and_takes_its_pixels(tmp_path):
    torch.manual_seed(0)
    branches = {"0.0": "1x1", "1.0": "3x3_reduce", "1.1": "3x3", "3.1": "pool_proj"}
    branches |= {"2.0": "double_3x3_reduce", "2.1": "double_3x3_1", "2.2": "double_3x3_2"}
    names = {"conv1": "conv1_7x7_s2", "conv2_reduce": "conv2_3x3_reduce", "conv2": "conv2_3x3"}
    for block in ["3a", "3b", "3c", "4a", "4b", "4c", "4d", "4e", "5a", "5b"]:
        for place, branch in branches.items():
            index = int(place[0]) - (block in ("3c", "4e"))  # these have no 1x1 branch
            names[f"inception_{block}.branches.{index}{place[1:]}"] = f"inception_{block}_{branch}"
    weights, convs = {}, {}
    for part in (inception.trunk(), inception.tail()):
        for ours, layer in part.named_modules():
            if isinstance(layer, inception.Conv):
                name = convs[ours] = names[ours]
                weights[f"{name}.weight"] = layer.conv.weight
                for key in (".bias", "_bn.weight", "_bn.bias", "_bn.running_mean", "_bn.running_var"):
                    weights[name + key] = torch.rand(layer.conv.out_channels) + 0.5
    save_file(weights, tmp_path / "caffe.safetensors")
    backbone = Backbone(PaperSettings(()), tmp_path / "caffe.safetensors")
    loaded = dict(backbone.trunk.named_modules()) | dict(backbone.tail.named_modules())
    assert all(torch.equal(loaded[ours].scale, weights[f"{name}_bn.weight"]) for ours, name in convs.items())

    rgb = torch.randint(256, (1, 3, 16, 16))
    bgr = rgb.flip(1) - torch.tensor([104.0, 117, 128])[:, None, None]
    x = functional.conv2d(bgr, weights["conv1_7x7_s2.weight"], weights["conv1_7x7_s2.bias"], 2, 3)
    norm = (weights[f"conv1_7x7_s2_bn.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
    mean, std = (torch.tensor(each)[:, None, None] for each in (backbone.mean, backbone.std))
    found = backbone.trunk.conv1((rgb / 255 - mean) / std)
    torch.testing.assert_close(found, functional.batch_norm(x, *norm).relu(), atol=1e-3, rtol=1e-4)


def test_a_tubelet_continues_the_nearest_track_of_its_class_and_shape_or_starts_one():
    ends = torch.tensor([[[x, 10, x + 20, 50, 0] for x in (10, 70, 130, 190)]]) / torch.tensor(
        [256] * 4 + [1]
    )
    # Drifted to an IoU of 0.25; of another class; four times as tall; far from all.
    firsts = (
        torch.tensor([[22.0, 10, 42, 50], [70, 10, 90, 50], [130, 0, 150, 160], [190, 150, 210, 190]]) / 256
    )
    tubelets, classes = firsts[None, :, None].expand(-1, -1, 3, -1), torch.tensor([[0, 1, 0, 0]])
    tracks = ends, torch.tensor([[1, 2, 3, 4]]), torch.tensor([[4]])
    extent, options = torch.tensor([[256.0, 256]]), torch.tensor([[0.5, 0, 0]])
    ids, _ = Link()(tubelets, torch.ones(1, 4, 3), classes, torch.ones(1, 4, 5), *tracks, extent, options)
    assert ids.tolist() == [[1, 5, 6, 7]]


def test_the_motion_prior_takes_the_mean_velocity_of_ten_frames():
    left = torch.tensor([500.0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 18])
    past = torch.tensor([0, 0, 10, 20]) + left[None, :, None] * torch.tensor([1, 0, 1, 0])
    assert motion_prior(past[:, 1:]).tolist() == [[20, 0, 30, 20]]
    assert motion_prior(past[:, [1] * 9 + [10]]).tolist() == [[20, 0, 30, 20]]  # one step is a ninth
    assert torch.equal(motion_prior(past[:, [0] * 10]), past[:, 0])


def test_the_candidates_of_a_small_box_reach_the_next_cells():
    prior = torch.tensor([[80.0, 80, 88, 96]])
    shifts = search(prior, search_pattern(), torch.tensor([200.0, 200]), 16)[0] - prior
    assert not shifts[0].any()
    assert (shifts.amin(0) < -8).all() and (shifts.amax(0) > 8).all()


def test_panning_moves_a_still_object_by_whole_cells_the_other_way():
    anchors = torch.tensor([[80.0, 80, 152, 152]]).expand(200, -1)
    paths = torch.tensor([100.0, 90, 130, 150]).expand(200, 5, -1)
    views, seen = panned(anchors, paths, 8, np.random.default_rng(0))
    shifts = views - anchors[:, None]
    unzoomed = (shifts[..., :2] == shifts[..., 2:]).all(-1)
    assert not shifts[:, 0].any() and not (shifts % 8).any() and shifts[unzoomed].any()
    torch.testing.assert_close(seen[unzoomed], (paths - shifts)[unzoomed])


def test_a_backbone_downloads_with_a_timeout_that_a_socket_can_take(monkeypatch):
    create, waits = timm.create_model, []
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(
        timm, "create_model", lambda name, **_: waits.append(constants.HF_HUB_ETAG_TIMEOUT) or create(name)
    )
    Backbone(PaperSettings((), "test_resnet"), True)
    assert waits == [LONGEST_WAIT]


def test_the_state_follows_the_best_candidate_unless_all_are_under_a_half():
    scores, states = torch.tensor([[0.6, 0.9], [0.4, 0.2]]), torch.arange(4.0).reshape(2, 2, 1)
    _, visible, state = remember(scores, states, torch.full((2, 1), -1.0))
    assert (visible.tolist(), state.tolist()) == ([True, False], [[1], [-1]])


def test_candidates_are_the_proposals_nearest_the_prior():
    pool = torch.tensor([[x, 0.0, x + 10, 10] for x in (90, 2, 30, 0)])
    assert around(pool[3:], pool, 3)[0, :, 0].tolist() == [0, 2, 30]


def test_of_two_people_who_overlap_the_farther_is_occluded():
    people = torch.tensor([[0.0, 0, 10, 30], [1, 2, 12, 34]])
    assert [bool(occluded(box[None], people[:, None])) for box in people] == [True, False]


@given(st.integers(0, 2**32))
def test_stored_maps_are_pooled_as_torchvision_pools_them(tpn, seed):
    torch.manual_seed(seed)
    maps, corner = torch.randn(2, 20, 8, 12).relu().half(), 120 * torch.rand(2, 30, 2) - 24
    boxes = torch.cat([corner, corner + 60 * torch.rand_like(corner)], -1).round()  # some on half cells
    assert torch.equal(pool_stored(list(maps), boxes, 2, 8), tpn.backbone.pool(maps, boxes))


def test_selective_search_finds_a_square():
    if not hasattr(pytest.importorskip("cv2"), "ximgproc"):
        pytest.skip("needs the search extra")
    image = torch.zeros(3, 64, 96, dtype=torch.uint8)
    image[0, 10:40, 20:60] = 255
    assert (selective_search(image) - torch.tensor([20, 10, 60, 40])).abs().amax(1).min() <= 2
