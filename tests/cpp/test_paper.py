"""The `paper` preset's two kinds of bundle give Python's results."""

import pytest

import tubelet
from tests.cpp.parity import assert_same, track
from tests.cpp.recording import NOTHING, Picture
from tests.paper import toy
from tests.paper.conftest import (  # noqa: F401 (fixtures)
    detector,
    ed_lstm,
    export,
    follower,
    pair,
    proposals,
    sequence,
    stage,
    tiny,
    tpn,
    track_rnn,
    work,
)

PICTURES = [Picture(toy.image(frame), "rgb", NOTHING) for frame in range(toy.FRAMES)]


@pytest.fixture(scope="module")
def tubelets(work, ed_lstm):  # noqa: F811
    return export(work / "tubelets", "--weights", ed_lstm).folder


@pytest.mark.parametrize("every", [{}, {"every": 3}])
def test_tubelets_from_the_bundles_own_proposals(replay, tubelets, every):
    stream = tubelet.Engine(tubelets, backend="cpu", threads=1).stream(mode="clip", **every)
    pythons = track(stream, PICTURES, detector=True)
    ours = replay(PICTURES, bundle=tubelets, mode="clip", detector=1, **every)
    assert_same(ours, pythons, least_objects=2 * toy.FRAMES)


def test_track_rnn(replay, follower):  # noqa: F811
    pythons = track(tubelet.Engine(follower.folder, backend="cpu", threads=1).follow(toy.boxes(0)), PICTURES)
    assert_same(replay(PICTURES, bundle=follower.folder, follow=toy.boxes(0)), pythons, least_objects=10)
