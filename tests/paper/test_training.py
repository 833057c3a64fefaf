import os
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.paper import toy
from tubelet.cli.main import main
from tubelet.media.mot import read_sequence
from tubelet.models.paper.networks import load_paper
from tubelet.training import loop
from tubelet.training.optimiser import Optimiser
from tubelet.training.paper import run
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.evaluation import score_weights
from tubelet.training.paper.stages import Plan, first_networks
from tubelet.training.paper.video import Video

FOLLOWING = 0.8  # mean IoU; a box that stays still has under 0.6


def scores(weights, sequence, proposals=None):
    return {row["name"]: row for row in score_weights(weights, [sequence], proposals)}


def test_the_detector_the_tpn_and_the_ed_lstm_overfit(ed_lstm, sequence):
    rows = scores(ed_lstm, sequence)
    assert rows["proposals"]["Recall"] == 100
    assert rows["static"]["mAP"] > 90
    assert rows["tubelets"]["IoU"] > FOLLOWING
    assert rows["tubelets + ed-lstm"]["mAP"] > 90


def test_the_vanilla_lstm_overfits(stage, tpn, sequence):
    weights = stage("lstm", "lstm", f"--weights {tpn} --temporal lstm --units 16 --steps 50 --rate 3e-2")
    assert scores(weights, sequence)["tubelets + lstm"]["mAP"] > 90


def test_the_rnn_regressor_overfits(stage, detector, sequence):
    options = f"--weights {detector} --regressor rnn --window 3 --units 32 --steps 80 --rate 2e-3"
    assert scores(stage("rnn", "tpn", options), sequence)["tubelets"]["IoU"] > FOLLOWING


@pytest.mark.parametrize(("targets", "offset"), [("movement", 5), ("location", 0)])
def test_movement_targets_keep_an_anchors_offset_and_location_targets_undo_it(
    stage, detector, sequence, tmp_path, targets, offset
):
    lines = [toy.mot_line(t, -1, box + [5, 0] * 2, 1) for t in range(toy.FRAMES) for box in toy.boxes(t)]
    (tmp_path / "squares.txt").write_text("".join(lines))
    options = f"--weights {detector} --targets {targets} --proposals {tmp_path} --steps 40 --rate 2e-3"
    loader = DataLoader(load_paper(stage(targets, "tpn", options)), tmp_path, None, frozen=False)
    video = Video(read_sequence(sequence), loader.networks.settings, torch.device("cpu"))
    moved = loader.tubelets(video, range(2), loader.anchors(video, 0))[:, 1]
    assert (moved.numpy() - toy.boxes(1))[:, 0].mean() == pytest.approx(offset, abs=2)


def test_fast_rcnn_and_track_rnn_overfit(track_rnn, sequence, proposals):
    rows = scores(track_rnn, sequence, proposals)
    assert rows["static"]["mAP"] > 90
    assert rows["track-rnn"]["IoU"] > 0.75  # it can only choose among the proposals


@torch.no_grad()
def test_a_longer_window_starts_by_moving_boxes_as_the_two_frame_model_does(pair):
    two, five = load_paper(pair).tpn, first_networks(Plan("tpn", pair), toy.LABELS).tpn
    five.normalise(torch.rand(4, 4), two.std * torch.arange(1, 5)[:, None])  # later frames have moved farther
    pooled = torch.rand(2, 5, 2, 2, two.backbone.channels)
    expected = torch.cat([two(pooled[:, [0, frame]]) for frame in range(1, 5)], 1) * two.std + two.mean
    torch.testing.assert_close(five(pooled) * five.std + five.mean, expected)


@pytest.mark.parametrize(
    ("stage", "steps", "batch", "rates"),
    [
        ("detector", 90_000, 32, {0: 5e-4, 59_999: 5e-4, 60_000: 5e-5}),
        ("lstm", 20_000, 128, {1999: 0.1, 2000: 0.05, 4000: 0.025}),
        ("track-rnn", 22_130, 512, {0: 1e-3, 22_129: 1e-3}),
    ],
)
def test_the_default_schedules_are_the_papers(stage, steps, batch, rates):
    schedule = Plan(stage).schedule()
    assert (schedule.steps, schedule.batch) == (steps, batch)
    assert {step: schedule.rate_at(step) for step in rates} == pytest.approx(rates)


def test_tensorboard_holds_the_losses(detector):
    board = EventAccumulator(str(detector.parent / "tensorboard")).Reload()
    last = board.Scalars("class")[-1]
    assert (last.step, last.value) == (120, pytest.approx(toy.last_losses(detector)["class"], abs=1e-4))


def test_imagenet_vid_trains_in_mixed_precision_with_frozen_batch_norm(tmp_path, tiny):
    for frame in range(3):
        toy.write_imagenet(tmp_path, f"VID/train/part/snippet/{frame:06}", frame, [0, 1][:frame])
    # With a grid of 2 a strided layer sees one cell, and PyTorch's bf16 kernel leaves its gradient unset.
    options = f"{tiny} --grid 4 --steps 2 --precision bf16"
    weights = toy.train(tmp_path / "Data/VID/train", tmp_path / "run", "detector", options)
    trained, first = load_paper(weights), load_file(tiny.split()[-1])
    assert trained.settings.labels == toy.LABELS
    stem, norm = trained.base.trunk[:2]
    assert not torch.equal(stem[0].weight, first["conv1.0.weight"])
    assert all(torch.equal(value, first[f"bn1.{name}"]) for name, value in norm.state_dict().items())


@pytest.mark.parametrize("optimiser", ["sgd", "adam", "muon"])
def test_a_stopped_run_resumes_exactly(tmp_path, sequence, tiny, monkeypatch, optimiser):
    options = f"{tiny} --steps 4 --optimiser {optimiser}"
    whole = toy.train(sequence, tmp_path / "whole", "detector", options)
    step, taken = Optimiser.step, []

    def stop_at_the_third(self, rate):
        taken.append(step(self, rate))
        if len(taken) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Optimiser, "step", stop_at_the_third)
    assert main(toy.arguments(sequence, tmp_path / "stopped", "detector", options)) != 0
    resumed = toy.train(sequence, tmp_path / "stopped", "detector", options)
    assert len(taken) == 3 + 2
    torch.testing.assert_close(load_file(resumed), load_file(whole), rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_descend_along_the_mean_of_their_gradients(tmp_path, sequence, tiny, monkeypatch):
    options = f"{tiny} --steps 1 --rate 0.1 --precision fp32"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    command = [sys.executable, *torchrun.split(), "--no-python", Path(sys.executable).with_name("tubelet")]
    command += toy.arguments(sequence, tmp_path / "both", "detector", options)
    cpu = {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=os.environ | cpu, check=True, timeout=200)
    alone = []
    for rank in range(2):
        monkeypatch.setattr(
            run, "_process_group", lambda rank=rank: nullcontext((torch.device("cpu"), rank, 1))
        )
        alone.append(load_file(toy.train(sequence, tmp_path / str(rank), "detector", options)))
    assert not torch.allclose(*(each["heads.classify.weight"] for each in alone), atol=1e-4)
    for name, value in load_file(tmp_path / "both/weights.safetensors").items():
        torch.testing.assert_close(value.float(), (alone[0][name] + alone[1][name]) / 2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("detector", "", "bn_inception needs its ImageNet weights as --imagenet FILE"),
        (
            "detector",
            "--backbone hf-hub:timm/resnet18",
            "unknown; choose bn_inception, alexnet or a timm ResNet",
        ),
        ("detector", "--backbone test_resnet --imagenet {detector}", "not weights of test_resnet"),
        ("detector", "--window 3", "--window: not a setting of stage detector"),
        ("detector", "{tiny} --anchors 600", "--anchors: at most 512"),
        ("detector", "{tiny} --steps 5 --rate 1e20", "training diverged"),
        ("tpn", "", "stage tpn builds on stage detector"),
        ("tpn", "--weights {tpn}", "block initialisation goes from a linear 2-frame TPN"),
        ("tpn", "--weights {detector} --window 9", "no object is labelled in 9 frames running"),
        ("tpn", "--weights {detector} --proposals {sequence}", "has no squares.txt or squares.jsonl"),
        ("tpn", "--weights {detector} --clips {sequence}/gt", "no labelled sequence"),
        ("detector", "--weights {detector} --tail 8", "--weights fixes the backbone"),
        ("lstm", "--weights {detector}", "stage lstm builds on stage tpn"),
        ("lstm", "--weights {sequence}/seqinfo.ini", "not weights that `tubelet train --preset paper` wrote"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, sequence, tiny, detector, tpn, capsys, name, options, message):
    options = options.format(sequence=sequence, tiny=tiny, detector=detector, tpn=tpn)
    assert main(toy.arguments(sequence, tmp_path, name, options)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
