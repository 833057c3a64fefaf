"""One tiny run of the whole recipe, which the tests share."""

import gc
import logging
from contextlib import contextmanager

import pytest
import timm
import torch
from safetensors.torch import save_file

from tests.paper import toy
from tubelet.bundles.bundle import Bundle
from tubelet.cli.main import main
from tubelet.models.paper import pipeline


@pytest.fixture(scope="package", autouse=True)
def _one_thread():
    """Networks this small lose more to waking threads than they gain."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("paper")


@pytest.fixture(scope="session")
def sequence(work):
    return toy.write_mot(work / "train/squares")


@pytest.fixture(scope="session")
def proposals(work):
    (folder := work / "proposals").mkdir()
    toy.write_proposals(folder / "squares.txt")
    return folder


@pytest.fixture(scope="session")
def tiny(work):
    """The options of a first stage. Its "ImageNet" weights are random."""
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", zero_init_last=False)
    with torch.no_grad():  # gives the batch norms, which stay frozen, sensible statistics
        for _ in range(30):
            network(torch.stack([torch.from_numpy(toy.image(t)).permute(2, 0, 1) / 60 - 2 for t in (0, 7)]))
    save_file(network.state_dict(), work / "imagenet.safetensors")
    return f"{toy.SIZES} --imagenet {work / 'imagenet.safetensors'}"


@pytest.fixture(scope="session")
def stage(work, sequence):
    def train(name, stage, options):
        return toy.train(sequence, work / name, stage, f"--optimiser adam --cache {work / 'cache'} {options}")

    return train


@pytest.fixture(scope="session")
def detector(stage, tiny):
    return stage("detector", "detector", f"{tiny} --anchors 8 --steps 120 --rate 2e-3")


@pytest.fixture(scope="session")
def pair(stage, detector):
    return stage("pair", "tpn", f"--weights {detector} --steps 20 --rate 1e-3")


@pytest.fixture(scope="session")
def tpn(stage, pair):
    return stage("tpn", "tpn", f"--weights {pair} --window 3 --steps 40 --rate 1e-3")


@pytest.fixture(scope="session")
def ed_lstm(stage, tpn):
    return stage("ed-lstm", "lstm", f"--weights {tpn} --units 16 --steps 120 --rate 3e-2")


@pytest.fixture(scope="session")
def track_rnn(stage, tiny, proposals):
    given = f"--proposals {proposals} --rate 2e-3"
    detector = stage("fast-rcnn", "fast-rcnn", f"{tiny} --tail 32 --grid 4 {given} --steps 60")
    return stage("track-rnn", "track-rnn", f"--weights {detector} {given} --batch 64 --steps 120")


@pytest.fixture(scope="session")
def bundle(work, sequence, ed_lstm):
    return export(work / "bundle", "--weights", ed_lstm, "--calibrate", sequence)


@pytest.fixture(scope="session")
def follower(work, track_rnn):
    return export(work / "follower", "--weights", track_rnn)


def export(folder, *options):
    with quick_export():
        assert main(["export", *map(str, (folder, *options))]) == 0
    return Bundle.open(folder)


@contextmanager
def quick_export():
    """Exporting is most of these tests' time. So it has one pixel format, and no garbage collection."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "FORMATS", ("rgb",))
        patch.setattr(logging.getLogger("torch.__trace"), "handlers", [])  # pytest's would turn tracing on
        gc.disable()
        try:
            yield
        finally:
            gc.enable()
