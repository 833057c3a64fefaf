"""What `tubelet train` does: from folders of footage to a weights file."""

from collections.abc import Collection
from pathlib import Path

import torch

from tubelet.errors import TubeletError
from tubelet.media.detections import DetectionFile
from tubelet.models.detr.network import LABELS
from tubelet.models.fast.networks import FastSettings, Networks, load_networks, save_networks
from tubelet.training.dataset import load_dataset
from tubelet.training.follower import FollowerSchedule, train_follower
from tubelet.training.judges import train_judges
from tubelet.training.loop import open_run
from tubelet.training.rehearsal import rehearse
from tubelet.training.sources import gather


def train(
    folders: Collection[Path],
    run: Path,
    *,
    start: Path | None = None,
    steps: int | None = None,
    batch: int | None = None,
    seed: int = 0,
) -> Path:
    """Train on everything below `folders`, from the weights in `start` if given. Returns the weights file."""
    if not folders:
        raise TubeletError("nothing to train on; give folders of labelled data, or --from-video FOLDER")
    schedule = FollowerSchedule(steps or 5000, 3e-3, seed, batch or 320)
    torch.manual_seed(schedule.seed)
    networks = load_networks(start) if start else Networks(FastSettings())
    open_run(run)
    sequences = gather(folders, seed)
    for path in (path for sequence in sequences for path in sequence.detections):
        DetectionFile(path, LABELS)  # a bad one should fail now, not after the follower has trained
    train_follower(networks, load_dataset(sequences), schedule, run)
    train_judges(networks, rehearse(networks, sequences, seed), seed, run)
    save_networks(networks, run / "weights.safetensors")
    return run / "weights.safetensors"
