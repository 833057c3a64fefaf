"""The shipped graphs hold no weights of their own, so any of their sizes fit."""

import pytest

import tubelet
from tests.engine.scenes import Scene, play
from tubelet.bundles.bundle import SHIPPED, Bundle
from tubelet.bundles.weights import open_bundle, with_weights
from tubelet.export.parity import check_graph
from tubelet.models.fast import pipeline as fast

OPEN = SHIPPED.with_name("open") / "weights.safetensors"


def test_the_graphs_compute_with_the_weights_put_under_them():
    bundle, networks = open_bundle("open"), fast.load_networks(OPEN)
    pipeline = fast.pipeline(networks.settings, networks, None)
    for name in ("trunk", "wide", "close", "seed", "remember", "compare"):
        check_graph(bundle.graph(name, "fp32"), "fp32", pipeline.stages[name], pipeline.axes)


def test_the_open_weights_track():
    stream = tubelet.Engine("open", backend="cpu", threads=1).stream(detector=False)
    assert play(stream, Scene(), 12)[-1].ids.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-999], lambda data: data[:-4] + b"\xff" * 4, bytes.upper]
)
def test_damaged_weights_are_refused(tmp_path, damage):
    (tmp_path / "weights").write_bytes(damage(OPEN.read_bytes()))
    with pytest.raises(tubelet.TubeletError, match="not weights that `tubelet train` wrote"):
        with_weights(Bundle.open(), tmp_path / "weights")
