"""The recipe that trains the trunk, the TPN and Track-RNN together."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from tubelet.errors import TubeletError
from tubelet.models.fast.networks import Networks
from tubelet.training.batches import Batch
from tubelet.training.dataset import Dataset
from tubelet.training.folding import folded
from tubelet.training.loader import CYCLE, SHORT_LENGTH, Generator, Loader
from tubelet.training.loop import CHECKPOINT, Losses, Schedule, fit
from tubelet.training.rollout import Rollout

WARM_UP = 40  # steps
ANNEALING = 0.4  # of the steps, at the end
SHORT_STEPS = 480
STEM_EVERY = 7  # steps: on a CPU, the gradient of the first layer's few weights is a fifth of a step's cost


@dataclass(frozen=True)
class FollowerSchedule(Schedule):
    frames: int  # in a batch

    def rate_at(self, step: int) -> float:
        """A warm-up, a plateau, and a linear fall."""
        return self.rate * min((step + 1) / WARM_UP, 1, (1 - step / self.steps) / ANNEALING)


def train_follower(networks: Networks, dataset: Dataset, schedule: FollowerSchedule, run: Path) -> None:
    _hold_to_inputs(networks, dataset, run)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    trained = networks.trunk.get_buffer("blocks.0.0.1.num_batches_tracked") > 0
    short_steps = 0 if trained else min(SHORT_STEPS, schedule.steps // 4 + 1)
    loader = Loader(Generator(dataset, schedule.seed, schedule.frames, short_steps), schedule.steps, device)

    def draw(step: int) -> Batch:
        stem = device.type == "cuda" or step % STEM_EVERY == 0 or step < short_steps
        networks.trunk.get_submodule("blocks.0.0").requires_grad_(stem)
        return loader(step)

    fit(networks.to(device), follower_losses(networks, device), draw, schedule, run)
    networks.cpu().requires_grad_()


def follower_losses(networks: Networks, device: torch.device) -> Losses:
    frozen = folded(networks.trunk)
    rollouts = {format[:2]: Rollout(networks, format.height, format.width, device) for format, _ in CYCLE}

    def losses(tensors: tuple[Tensor, ...]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        batch = Batch(*tensors)
        length, _, _, height, width = batch.pixels.shape
        # A batch of long clips has too few scenes for steady statistics, so batch norm is frozen for those.
        trunk = networks.trunk if length == SHORT_LENGTH else frozen
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda", cache_enabled=False):
            (features,) = trunk(batch.pixels.flatten(0, 1))
        return rollouts[height, width](features, batch)

    return losses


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
