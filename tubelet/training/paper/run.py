"""What `tubelet train --preset paper` does: one stage, from a data set's folders to a weights file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn

from tubelet.errors import TubeletError
from tubelet.media.datasets import find_sequences
from tubelet.models.paper.networks import save_paper
from tubelet.training.loop import fit, leads, open_run
from tubelet.training.optimiser import Optimiser
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.stages import STAGES, Plan, first_networks
from tubelet.training.paper.video import Video


def train_paper(folders: Sequence[Path], run: Path, plan: Plan) -> Path:
    """Goes on from the checkpoint in `run` if there is one. Returns the weights file."""
    if not folders and not plan.clips:
        raise TubeletError("no data; name a split, such as MOT17/train or ILSVRC2015/Data/VID/train")
    real, generated = find_sequences(folders), find_sequences([plan.clips] if plan.clips else [])
    labels = sorted({label for each in real + generated for label in each.truth.labels.tolist()})
    torch.manual_seed(plan.seed)
    networks = first_networks(plan, tuple(labels))
    open_run(run)
    with _process_group() as (device, rank, processes):
        videos = [Video(sequence, networks.settings, device) for sequence in real]
        videos += [Video(sequence, networks.settings, device, generated=True) for sequence in generated]
        cache = plan.cache or run / "cache"
        loader = DataLoader(
            networks.to(device), plan.proposals, cache, frozen=bool(plan.cache) or plan.stage == "track-rnn"
        )
        terms = f"{plan.stage} in {processes} process(es), {networks.settings}"
        terms += f", {len(generated)} clips" if generated else ""
        terms += f", {plan.examples} examples" if plan.examples else ""
        schedule = replace(plan.schedule(), run=terms)
        recipe = STAGES[plan.stage][0](loader, videos, schedule.batch, plan.examples)
        model = nn.ModuleList(recipe.trained())
        mixed = plan.precision == "bf16" or (
            plan.precision == "auto" and device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        )

        def losses(random: np.random.Generator) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
            # Without the cache of casts, which would lend a weight that was cast with no gradient.
            with torch.autocast(device.type, torch.bfloat16, mixed, cache_enabled=False):
                return recipe.losses(random), {}

        def draw(step: int) -> np.random.Generator:
            return np.random.default_rng([plan.seed % 2**32, step, rank])

        optimiser = Optimiser(model, schedule.optimiser)
        fit(model, losses, draw, schedule, run, optimiser=optimiser, capture=False, tensorboard=True)
        if leads():
            save_paper(networks, run / "weights.safetensors")
    return run / "weights.safetensors"


@contextmanager
def _process_group() -> Iterator[tuple[torch.device, int, int]]:
    """This process's device and rank, and how many `torchrun` started."""
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
    if not distributed.is_torchelastic_launched():
        yield device, 0, 1
        return
    if on_gpu:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield device, distributed.get_rank(), distributed.get_world_size()
    finally:
        distributed.destroy_process_group()
