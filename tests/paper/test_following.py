"""Track-RNN, from its checkpoint to `tubelet follow`."""

import json

import numpy as np
import pytest
import torch

from tests.engine.backends.emulated import BoundBackend
from tests.engine.backends.recording import Recorder, assert_replays
from tests.paper import toy
from tubelet import Engine, follow
from tubelet.boxes import paired_iou
from tubelet.cli.main import main
from tubelet.engine.backends.plans import Planner
from tubelet.errors import TubeletError
from tubelet.media.mot import read_sequence
from tubelet.models.paper import pipeline
from tubelet.models.paper.networks import PaperNetworks, load_paper
from tubelet.models.paper.settings import ALEXNET, PaperSettings
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.evaluation import followed
from tubelet.training.paper.video import Video

FRAMES = 5  # until the squares turn back


@pytest.fixture(scope="module")
def engine(follower):
    return Engine(follower.folder, backend="cpu", threads=1)


def test_the_command_follows_each_box_under_its_id(follower, sequence, tmp_path):
    boxes = [f"--box={','.join(map(str, box))}" for box in toy.boxes(0)]
    out = tmp_path / "followed.jsonl"
    assert main(["follow", str(sequence), *boxes, "--bundle", str(follower.folder), "-o", str(out)]) == 0
    for frame, line in enumerate(out.read_text().splitlines()[:FRAMES]):
        objects = json.loads(line)["objects"]
        assert [each["id"] for each in objects] == [1, 2]
        assert paired_iou(np.array([each["box"] for each in objects]), toy.boxes(frame)).min() > 0.55
    assert paired_iou(toy.boxes(0), toy.boxes(frame)).max() < 0.3  # as the prior alone would have it


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_the_engine_gives_the_boxes_that_were_measured(follower, sequence, backend):
    loader = DataLoader(load_paper(follower.weights), None, None, frozen=False)
    video = Video(read_sequence(sequence), loader.networks.settings, torch.device("cpu"))
    expected = followed(loader, video, range(FRAMES), torch.tensor(toy.boxes(0)).float())
    frames = list(follow(sequence, toy.boxes(0), bundle=follower.folder, backend=backend))
    np.testing.assert_allclose(np.stack([frame.boxes for frame in frames[1:FRAMES]], 1), expected, atol=0.01)


def test_an_object_that_is_hidden_is_not_reported_until_it_is_back(engine):
    stream, bare = engine.follow(toy.boxes(0)[:1]), np.full_like(toy.image(0), 90)
    images = [toy.image(0), bare, bare, toy.image(0)]
    assert [stream.push(image)[0].ids.tolist() for image in images] == [[1], [], [], [1]]


def test_the_gpu_back_ends_loop_agrees_with_the_cpu(follower, engine, sequence):
    recorder = Recorder(engine.backend)
    list(follow(sequence, toy.boxes(0), engine=Engine(follower.folder, backend=recorder)))
    assert_replays(BoundBackend(follower), recorder.calls, 1e-3)


@pytest.mark.filterwarnings("ignore:.*no-ops in TensorRT-RTX")
def test_tensorrt_builds_its_own_stages(follower, tmp_path):
    planner = Planner(pytest.importorskip("tensorrt_rtx"), follower, "fp16", tmp_path)
    for name in ("search", "describe", "choose", "accept", "place", "start"):
        plan = planner.build(name)
        assert all(f"{output}_out".encode() in plan for output in follower.manifest.stages[name].outputs)


@torch.no_grad()
def test_alexnet_runs_on_the_least_frame_that_its_bundle_allows():
    with torch.device("meta"):
        networks = PaperNetworks(PaperSettings(toy.LABELS, ALEXNET, track_rnn=True))
        axes = pipeline._axes(networks.settings)
        pixels = torch.zeros(1, 3, axes["scaled_height"].least, axes["scaled_width"].least)
        assert networks.base.trunk(pixels).shape == (1, 256, 1, 1)


@pytest.mark.parametrize("mode", ["clip", "live"])
def test_it_does_not_track(engine, mode):
    with pytest.raises(TubeletError, match="only follows boxes that you give; use `tubelet follow`"):
        engine.stream(mode=mode)
