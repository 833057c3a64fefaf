"""The recipes that train the affinity and the ED-LSTM on a rehearsal."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from tubelet.models.boxes import iou
from tubelet.models.fast.association import Affinity
from tubelet.models.fast.networks import Networks
from tubelet.models.fast.rescore import Rescore
from tubelet.models.table import read_window
from tubelet.training.loop import Batch, Losses, Schedule, fit, open_run
from tubelet.training.rehearsal import SAME, Takes
from tubelet.training.rollout import weighted_cross_entropy, weighted_mean

STEPS, RATE = 600, 5e-3
# Both start as a rule and see few objects, so this holds them near it.
RESTRAINT = 0.2

Figures = tuple[dict[str, Tensor], dict[str, Tensor]]


def train_judges(networks: Networks, takes: Takes, seed: int, run: Path) -> None:
    """With no takes, which need sequences that have detections, both stay as they are."""
    schedule = Schedule(STEPS, RATE, seed)
    train_affinity(networks.affinity, takes, schedule, run / "affinity")
    train_rescore(networks.rescore, takes, schedule, run / "rescore")


def train_affinity(affinity: Affinity, takes: Takes, schedule: Schedule, run: Path) -> None:
    def losses(batch: Batch) -> Figures:
        clues, same = batch
        return {"match": cross_entropy(affinity(clues), same), "restraint": _restraint(affinity)}, {}

    _fit(affinity, losses, [takes.pairs], 1024, schedule, run)


def train_rescore(rescore: Rescore, takes: Takes, schedule: Schedule, run: Path) -> None:
    def losses(batch: Batch) -> Figures:
        window, life, options, truth = batch
        verdict = rescore(window[:, None], life[:, None], options)
        (boxes, trail), truth = read_window(window[:, None]), truth[:, None]
        overlap, counted = iou(boxes, truth), trail.plausible > 0
        right, ends = overlap > SAME, counted & (trail.bridged == 0)
        return {
            "quality": weighted_cross_entropy(verdict.quality, right.float(), counted),
            "presence": weighted_cross_entropy(verdict.presence, right.float(), ends),
            "box": 10 * weighted_mean(overlap - iou(verdict.boxes, truth), counted & right),
            "restraint": _restraint(rescore),
        }, {}

    _fit(rescore, losses, list(takes.tubelets.values()), 64, schedule, run)


def _restraint(model: Affinity | Rescore) -> Tensor:
    return RESTRAINT * model.read.weight.square().sum()


def _fit(
    model: nn.Module, losses: Losses, groups: list[list[Batch]], size: int, schedule: Schedule, run: Path
) -> None:
    """Each batch comes from one group, whose examples have the same shapes."""
    tables = [tuple(map(torch.cat, zip(*group, strict=True))) for group in groups if group]
    weights = torch.tensor([len(table[0]) for table in tables]).sqrt()
    if not weights.any():
        return

    def draw(step: int) -> Batch:
        generator = torch.Generator().manual_seed(schedule.seed * 10_000_019 + step)
        table = tables[torch.multinomial(weights, 1, generator=generator)]
        rows = torch.randint(len(table[0]), (size,), generator=generator)
        return tuple(column[rows] for column in table)

    open_run(run)
    fit(model, losses, draw, schedule, run)
