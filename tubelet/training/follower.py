"""The recipe that trains the trunk, the TPN and Track-RNN together."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import torch

from tubelet.errors import TubeletError
from tubelet.models.fast.networks import Networks
from tubelet.training.clips import ClipGenerator, Clips
from tubelet.training.dataset import Dataset
from tubelet.training.loop import CHECKPOINT, Batch, Schedule, fit
from tubelet.training.rng import Rng
from tubelet.training.rollout import Rollout

HEIGHT, WIDTH = 256, 384  # of a training clip; the networks take any size
SEQUENCE = 20  # steps with the state carried over: Fang, section 3.5
SHORT_SHARE = 0.35  # of the steps run on single windows first, which teach matching faster


@dataclass(frozen=True)
class FollowerSchedule(Schedule):
    frames: int  # in a batch


def train_follower(networks: Networks, dataset: Dataset, schedule: FollowerSchedule, run: Path) -> None:
    _hold_to_inputs(networks, dataset, run)
    device = dataset.images.device
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    generator, rollout = ClipGenerator(dataset, HEIGHT, WIDTH), Rollout(networks, HEIGHT, WIDTH).to(device)

    def draw(step: int) -> Batch:
        length = 5 if step < SHORT_SHARE * schedule.steps else SEQUENCE
        rng = Rng(schedule.seed * 10_000_019 + step, device)
        return generator.generate(rng, max(1, schedule.frames // length), length)

    fit(networks, lambda batch: rollout(Clips(*batch)), draw, schedule, run)


def _hold_to_inputs(networks: Networks, dataset: Dataset, run: Path) -> None:
    """A checkpoint replaces the first weights and skips the steps done, so other inputs would go unused."""
    digest = hashlib.sha256()
    for tensor in (dataset.length, dataset.boxes, *networks.state_dict().values()):
        digest.update(tensor.cpu().numpy().tobytes())
    record = run / "inputs.sha256"
    if not ((run / CHECKPOINT).exists() and record.exists()):
        record.write_text(digest.hexdigest())
    elif record.read_text() != digest.hexdigest():
        raise TubeletError(
            f"{run}: that run began with other data, weights or seed; repeat those or train into a new folder"
        )
