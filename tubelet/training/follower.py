"""The recipe that trains the trunk, the TPN and Track-RNN together."""

from dataclasses import dataclass
from pathlib import Path

import torch

from tubelet.models.networks import Networks
from tubelet.training.chance import Chance
from tubelet.training.clips import Clips, Director
from tubelet.training.library import Library
from tubelet.training.loop import Batch, Schedule, fit
from tubelet.training.rollout import Rollout

HEIGHT, WIDTH = 256, 384  # of a training clip; the networks take any size
SEQUENCE = 20  # steps with the state carried over: Fang, section 3.5
SHORT_SHARE = 0.35  # of the steps run on single windows first, which teach matching faster


@dataclass(frozen=True)
class FollowerSchedule(Schedule):
    frames: int  # in a batch


def train_follower(networks: Networks, library: Library, schedule: FollowerSchedule, run: Path) -> None:
    device = library.images.device
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = True
    director, rollout = Director(library, HEIGHT, WIDTH), Rollout(networks, HEIGHT, WIDTH).to(device)

    def draw(step: int) -> Batch:
        length = 5 if step < SHORT_SHARE * schedule.steps else SEQUENCE
        chance = Chance(schedule.seed * 10_000_019 + step, device)
        return director.shoot(chance, max(1, schedule.frames // length), length)

    fit(networks, lambda batch: rollout(Clips(*batch)), draw, schedule, run)
