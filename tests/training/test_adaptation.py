"""`tubelet train --from-video` mends networks that follow badly."""

import torch
from torch import nn

import tubelet
from tests.training.test_run import SCENE, film, small  # noqa: F401 (a fixture)
from tubelet.training import adaptation
from tubelet.training.start import load_start


def drifting(path):
    """Its boxes slide 0.3 of their width at each step, by a weight so small that a few steps can undo it."""
    networks = load_start(path)
    read = networks.close.read
    read.drift = nn.Parameter(torch.tensor(2 * adaptation.RATE))
    rightwards = torch.eye(read.out_features)[-4] * 1.5 / adaptation.RATE
    read.register_forward_hook(lambda layer, _, output: output + layer.drift * rightwards)
    return networks


def test_adapting_mends_a_drifting_tpn_on_frames_kept_out_and_labels_each_frame_once(tmp_path, monkeypatch):
    monkeypatch.setattr(adaptation, "load_start", drifting)
    film(tmp_path / "yard.mp4", 60)
    calls = []

    def detector(image):
        calls.append(image)
        return SCENE.detections(len(calls) - 1)

    engine = tubelet.Engine(backend="cpu", threads=1, detector=detector)
    first, again = (adaptation.adapt(tmp_path, tmp_path / "run", engine, steps=12, batch=8) for _ in range(2))
    assert len(calls) == 60 and first == again
    assert first.unseen == "the last third of yard.mp4"
    assert first.after > first.before + 0.15
