"""The recipe that trains the trunk, the TPN and Track-RNN together."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tubelet.errors import TubeletError
from tubelet.models.fast.networks import Networks
from tubelet.training.batches import Batch, collate
from tubelet.training.clips import Clip, Format, make_clip, replay
from tubelet.training.dataset import Dataset
from tubelet.training.folding import folded
from tubelet.training.loop import CHECKPOINT, Schedule, fit
from tubelet.training.rollout import Rollout

SMALL, MEDIUM = Format(128, 192, 7, (24, 105)), Format(192, 256, 8, (60, 180))
LARGE = Format(256, 384, 7, (130, 290))
# Steps take these in turn: a format, and the frames of a clip.
CYCLE = ((SMALL, 8), (MEDIUM, 8), (SMALL, 14), (LARGE, 7), (SMALL, 8), (MEDIUM, 14))
WARM_UP = 40  # steps
ANNEALING = 0.4  # of the steps, at the end: the rate falls, and the confidence is made lenient
REPLAY_AFTER = 4 * len(CYCLE)  # steps: each clip is used twice
STEM_EVERY = 7  # steps: the first layer has few weights, and their gradient is a fifth of a step's cost
SHORT_STEPS, SHORT_LENGTH = 480, 4  # new networks learn to match faster from many short clips


@dataclass(frozen=True)
class FollowerSchedule(Schedule):
    frames: int  # in a batch of MEDIUM frames; other formats get as many pixels

    def rate_at(self, step: int) -> float:
        """A warm-up, a plateau, and a linear fall."""
        return self.rate * min((step + 1) / WARM_UP, 1, (1 - step / self.steps) / ANNEALING)


def train_follower(networks: Networks, dataset: Dataset, schedule: FollowerSchedule, run: Path) -> None:
    _hold_to_inputs(networks, dataset, run)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # A batch has too few scenes for steady statistics, so batch norm is frozen as soon as it has any.
    trained = networks.trunk.get_buffer("blocks.0.0.1.num_batches_tracked") > 0
    short_steps = 0 if trained else min(SHORT_STEPS, schedule.steps // 4 + 1)
    frozen, seed = folded(networks.to(device).trunk), schedule.seed
    rollouts = {format[:2]: Rollout(networks, format.height, format.width, device) for format, _ in CYCLE}

    @lru_cache(REPLAY_AFTER + 1)
    def generate(step: int) -> list[Clip]:
        format, length = CYCLE[step % len(CYCLE)]
        length = SHORT_LENGTH if step < short_steps else length
        frames = schedule.frames * MEDIUM.height * MEDIUM.width / (format.height * format.width)
        seeds = np.random.default_rng([seed, step]).spawn(max(1, round(frames / length)))
        return list(pool.map(lambda rng: make_clip(rng, dataset, format, length), seeds))

    def draw(step: int) -> tuple[Batch, int]:
        rng = np.random.default_rng([seed, step, 1])
        if step // REPLAY_AFTER % 2:
            return collate(rng, [replay(rng, clip) for clip in generate(step - REPLAY_AFTER)], device), step
        return collate(rng, generate(step), device), step

    def losses(drawn: tuple[Batch, int]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        batch, step = drawn
        networks.trunk.get_submodule("blocks.0.0").requires_grad_(
            step % STEM_EVERY == 0 or step < short_steps
        )
        (features,) = (networks.trunk if step < short_steps else frozen)(batch.pixels.flatten(0, 1))
        lenient = trained or step >= (1 - ANNEALING) * schedule.steps
        return rollouts[batch.pixels.shape[-2], batch.pixels.shape[-1]](features, batch, bool(lenient))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        fit(networks, losses, draw, schedule, run, capture=False)
    networks.cpu().requires_grad_()


def _hold_to_inputs(networks: Networks, dataset: Dataset, run: Path) -> None:
    """A checkpoint replaces the first weights and skips the steps done, so other inputs would go unused."""
    digest = hashlib.sha256(dataset.textures.tobytes())
    for sequence in dataset.sequences:
        digest.update(sequence.boxes.tobytes())
    for tensor in networks.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    record = run / "inputs.sha256"
    if not ((run / CHECKPOINT).exists() and record.exists()):
        record.write_text(digest.hexdigest())
    elif record.read_text() != digest.hexdigest():
        raise TubeletError(
            f"{run}: that run began with other data, weights or seed, or another version of Tubelet; repeat "
            f"those, or train into a new folder with --weights {run / CHECKPOINT}"
        )
