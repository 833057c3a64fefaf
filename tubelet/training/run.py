"""What `tubelet train` does: from folders of footage to a weights file."""

from collections.abc import Sequence
from pathlib import Path

import torch

from tubelet.errors import TubeletError
from tubelet.models.fast.networks import FastSettings, Networks, save_networks
from tubelet.training.dataset import Dataset
from tubelet.training.follower import FollowerSchedule, train_follower
from tubelet.training.loop import open_run
from tubelet.training.sources import gather
from tubelet.training.start import load_start

STEPS, BATCH, RATE = 2200, 36, 3e-3


def train(
    folders: Sequence[Path],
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
    schedule = FollowerSchedule(steps or STEPS, RATE, seed, batch or BATCH)
    torch.manual_seed(schedule.seed)
    networks = load_start(start) if start else Networks(FastSettings())
    open_run(run)
    train_follower(networks, Dataset(gather(folders, seed), seed), schedule, run)
    save_networks(networks, run / "weights.safetensors")
    return run / "weights.safetensors"
