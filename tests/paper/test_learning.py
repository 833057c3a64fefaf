"""The recipes learn: what they are shown, and motion that they were not shown."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tests.paper import toy
from tests.paper.conftest import quick_export
from tubelet import Engine
from tubelet.bench import paper as bench
from tubelet.boxes import paired_iou
from tubelet.cli.main import main
from tubelet.media.datasets import find_sequences
from tubelet.models.paper import pipeline
from tubelet.models.paper.networks import PaperNetworks, load_paper
from tubelet.models.paper.settings import PaperSettings
from tubelet.training import dataset, sources
from tubelet.training.clips import Clip
from tubelet.training.optimiser import Optimiser
from tubelet.training.paper import clips
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.stages import STAGES
from tubelet.training.paper.video import Video

CPU, SIDE = torch.device("cpu"), np.array([toy.WIDTH, toy.HEIGHT])
SMALL = "--tail 32 --grid 4 --anchors 8"


def wandering(rng, length=5):
    """A block that steps anew on each frame, so that no frame's place follows from another's."""
    side = rng.integers(24, 33, 2)
    corners = SIDE // 2 - side // 2 + rng.integers(-6, 7, 2) + rng.integers(-4, 5, (length, 2)).cumsum(0)
    boxes = np.hstack([corners := corners.clip(0, SIDE - side), corners + side])
    images = np.full((length, toy.HEIGHT, toy.WIDTH, 3), rng.integers(60, 110), np.uint8)
    colour = rng.integers(150, 256, 3)
    for image, (x0, y0, x1, y1) in zip(images, boxes, strict=True):
        image[y0:y1, x0:x1] = colour
    return Clip(images, boxes[:, None].astype(float), np.ones((length, 1)), np.zeros(1), np.full(1, -1))


@pytest.fixture(scope="module")
def learned(tmp_path_factory, tiny):
    """A 5-frame TPN, by block initialisation, that has seen generated clips alone."""
    work = tmp_path_factory.mktemp("learning")
    clips.write_clips(work / "clips", 150, 0, wandering)
    common = f"--preset paper --clips {work}/clips --cache {work}/cache --optimiser muon"
    options = f"--stage detector {tiny} {SMALL} --steps 1"
    for name in ("detector", "pair", "block"):
        assert main(f"train {common} {options} --out {work / name}".split()) == 0
        weights = work / name / "weights.safetensors"
        options = f"--stage tpn --weights {weights} --steps 150 --batch 32 --examples 8 --rate 1e-2"
    return load_paper(weights)


def unseen():
    return [wandering(np.random.default_rng([1, number])) for number in range(30)]


def test_the_tpn_follows_clips_that_it_has_not_seen(learned, tmp_path):
    clips.write_clips(tmp_path, 30, 1, wandering)
    loader, moved, still = DataLoader(learned, None, None, frozen=False), [], []
    for sequence in find_sequences([tmp_path]):
        video, truth = Video(sequence, learned.settings, CPU), sequence.truth.boxes
        boxes = loader.tubelets(video, range(5), torch.from_numpy(truth[:1]))[0].numpy()
        moved.append(paired_iou(boxes, truth)[1:])
        still.append(paired_iou(truth[[0] * 5], truth)[1:])
    assert np.mean(still) < 0.7 and np.mean(moved) > 0.85


def test_the_exported_tpn_gives_each_frames_motion_with_its_sign_and_scale(learned, tmp_path, monkeypatch):
    networks = PaperNetworks(replace(learned.settings, temporal="lstm", units=4))
    networks.load_state_dict(learned.state_dict(), strict=False)
    programs = pipeline.generation_programs(networks.settings)
    del programs["generate.classes"]
    monkeypatch.setattr(pipeline, "generation_programs", lambda _: programs)
    with quick_export():
        engine = Engine(bench.write_workload(networks, tmp_path).folder, backend="cpu", threads=1)
    found, true, workload = [], [], bench.Clip(networks, 4)
    for clip in unseen():
        tensors, boxes = workload.tensors(engine), clip.boxes[:, 0]
        tensors["anchors"][0, 0, :4] = boxes[0] / np.tile(SIDE, 2)
        bench.generate(engine, list(clip.images), tensors)
        found.append(np.diff([boxes[0], *(tensors[f"boxes_{t}"][0, 0] for t in range(1, 5))], axis=0))
        true.append(np.diff(boxes, axis=0))
    # Each frame's step in x and y, as a sum of all the true steps: it should be its own, once.
    found, true = (np.reshape(steps, (-1, 4, 2, 2)).mean(2).reshape(-1, 8) for steps in (found, true))
    np.testing.assert_allclose(np.linalg.lstsq(true, found)[0], np.eye(8), atol=0.25)


@pytest.mark.parametrize("stage", ["detector", "tpn", "lstm", "track-rnn"])
def test_each_stage_fits_one_batch(stage, sequence, proposals, tiny, tmp_path):
    torch.manual_seed(0)
    sizes = {"stride": 8, "grid": 4, "tail": 32, "short_side": 64, "long_side": 96, "length": 2, "units": 32}
    parts = {"rpn": True, "regressor": "linear", "window": 3, "temporal": "ed-lstm", "track_rnn": True}
    settings = PaperSettings(toy.LABELS, "test_resnet", **sizes, **parts)
    networks = PaperNetworks(settings, Path(tiny.split()[-1]))
    networks.tpn.backbone.load_state_dict(networks.base.state_dict())
    videos = [Video(each, settings, CPU) for each in find_sequences([sequence])]
    recipe = STAGES[stage][0](DataLoader(networks, proposals, tmp_path, frozen=True), videos, 6, 1)
    model = nn.ModuleList(recipe.trained())
    optimiser, losses = Optimiser(model), []
    for step in range(200):
        model.zero_grad()
        losses.append(sum(recipe.losses(np.random.default_rng(0)).values()))
        losses[-1].backward()
        optimiser.step(2e-2 * (1 - step / 200))
    # Candidates that round to the same cells differ in their IoU, which no network can tell.
    assert losses[-1] < (0.08 if stage == "track-rnn" else 0.02) * losses[0]


def test_generated_clips_are_written_as_sequences_whose_objects_stay_near(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "GENERATED", 1)
    monkeypatch.setattr(dataset, "TEXTURES", 4)
    for count in (1, 3):  # the second run goes on from the first
        clips.main([str(tmp_path), "--count", str(count), "--stride", "8"])
    sequences = find_sequences([tmp_path])
    assert [sequence.length for sequence in sequences] == [5] * 3
    for sequence in sequences:
        first, *_, last = sequence.truth.boxes.reshape(5, -1, 2, 2)
        assert len(first) > 1
        assert (np.abs(last - first).mean(1) < 1.5 * (first[:, 1] - first[:, 0])).all()


def test_degrading_changes_only_the_object_and_only_on_some_frames():
    random = np.random.default_rng(0)
    clip = wandering(random, 20)._replace(images=random.integers(256, size=(20, 64, 96, 3), dtype=np.uint8))
    changed = (clips.degrade(random, clip).images != clip.images).any(-1)
    assert 3 < changed.any((1, 2)).sum() < 14
    for mask, (x0, y0, x1, y1) in zip(changed, clip.boxes[:, 0].astype(int), strict=True):
        assert mask.sum() == mask[y0:y1, x0:x1].sum()
