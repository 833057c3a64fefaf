"""Runs the follower stages through a clip on their own outputs, and scores them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.bundles.program import run_steps
from tubelet.models.boxes import centres, encode, iou, move, sides
from tubelet.models.fast.correlation_tpn import MOVEMENT_STD
from tubelet.models.fast.follower import Follower, choose, renew
from tubelet.models.fast.networks import FOLLOWER, Networks, advance_steps, seed_steps
from tubelet.models.pooling import BilinearPool
from tubelet.models.table import Options
from tubelet.training.batches import Batch
from tubelet.training.cpu_pooling import CpuPool

KEYFRAME_PROBABILITY = 0.2
LENIENCE = 1.8  # an IoU of a third scores a half, so that a box which is merely loose is not hidden
IDENTITY_EVERY = 3  # frames
CUT_WEIGHT, MATCHING_WEIGHT = 0.15, 0.8
RESCUE_PROBABILITY = (
    0.3  # a follower that has lost its object teaches the TPN nothing, so it is soon put back
)
SMOOTH_BELOW = 0.15  # Kang et al. use 1, which leaves errors under a tenth of a box almost unpunished
SCORED = ("prior", "shift_logits", "found", "movements", "candidates", "logits", "boxes", "search")
WATCHED = (*SCORED, "templates", "memory")


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def weighted_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean(
        functional.binary_cross_entropy_with_logits(logits, targets, reduction="none"), weights
    )


class Rollout:
    """For frames of one size."""

    def __init__(self, networks: Networks, height: int, width: int, device: torch.device) -> None:
        self.networks = networks
        self.stages = {name: stage.to(device) for name, stage in networks.stages(height, width).items()}
        for name, stage in self.stages.items():
            if isinstance(stage, BilinearPool):
                self.stages[name] = CpuPool(stage) if device.type == "cpu" else _FixedBoxes(stage)

    def __call__(self, features: Tensor, batch: Batch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """features: (T * B, cells, C). Returns the losses by name, and the mean IoU of the followed boxes."""
        length, count = batch.pixels.shape[:2]
        frames = features.unflatten(0, (length, count)).unbind()
        given = {"features": features, "boxes": batch.detections.flatten(0, 1)}
        seeded = run_steps(seed_steps(), self.stages, given)
        seeds = [Follower(*parts) for parts in zip(*(seeded[n].split(count) for n in FOLLOWER), strict=True)]
        detectable = batch.present & (batch.visibility > 0.5)
        options = features.new_zeros(count, len(Options._fields))
        options[:, Options._fields.index("following")] = batch.following
        keyframes = KEYFRAME_PROBABILITY * ~batch.following[:, None]

        def advance(follower: Follower, frame: Tensor) -> dict[str, Tensor]:
            given = {"features": frame, "options": options, **follower._asdict()}
            return run_steps(advance_steps(), self.stages, given)

        follower, started = seeds[0], detectable[0]
        anchor_error = encode(batch.boxes[0], follower.boxes)
        seen: list[dict[str, Tensor]] = []
        for t in range(1, length):
            # A box that is now and then of the wrong size teaches the TPN to measure sizes.
            named = advance(follower._replace(boxes=move(follower.boxes, batch.resizes[t])), frames[t])
            anchor = {"anchor": follower.templates[:, :, 1], "anchor_error": anchor_error}
            seen.append({"started": started, **anchor, **{name: named[name] for name in WATCHED}})
            follower = Follower(*(named[name] for name in FOLLOWER))
            astray = iou(follower.boxes, batch.boxes[t]) < 0.25
            detected = detectable[t] & (batch.draws[t] < torch.where(astray, RESCUE_PROBABILITY, keyframes))
            if t == length // 2:
                before_cut = follower, started & detectable[t]
            follower = renew(follower, seeds[t], detected | ~started)._replace(
                history=follower.history * started[..., None, None],
                memory=choose(started, follower.memory, seeds[t].memory),
            )
            anchored = follower.status[..., 1] == 0
            anchor_error = choose(anchored, encode(batch.boxes[t], follower.boxes), anchor_error)
            started = started | detectable[t]

        run = {name: torch.stack([step[name] for step in seen]) for name in ("started", *anchor, *SCORED)}
        truth, live = batch.boxes[1:], run["started"] & batch.present[1:]
        overlaps = iou(run["candidates"].detach(), truth[..., None, :])
        overlaps = 1 - (1 - overlaps).clamp(min=0) ** LENIENCE
        visible = ((batch.visibility[1:] - 0.15) / 0.45).clamp(0, 1)
        both = torch.ones_like(overlaps)
        patches = seeded["patches"][:, :, 0].split(count)
        losses = {
            **self._motion_losses(run, truth, live * (0.4 + 0.6 * visible)),
            "matching": MATCHING_WEIGHT * self._matching_loss(run, truth, live * visible),
            "overlap": 3 * weighted_cross_entropy(run["logits"][..., 0], overlaps, live[..., None] * both),
            "visibility": weighted_cross_entropy(
                run["logits"][..., 1], visible[..., None] * both, run["started"][..., None] * both
            ),
            "identity": self._identity_loss(seen, patches, batch.ids, detectable),
        }
        # A scene cut: each follower is shown another clip, in which its object is nowhere.
        logits = advance(before_cut[0], frames[0].roll(1, 0))["logits"]
        weights = before_cut[1][..., None, None].expand_as(logits) * (count > 1)
        losses["cut"] = CUT_WEIGHT * weighted_cross_entropy(logits, torch.zeros_like(logits), weights)
        return losses, {"iou": weighted_mean(iou(run["boxes"], truth), live)}

    def _motion_losses(self, run: dict[str, Tensor], truth: Tensor, weights: Tensor) -> dict[str, Tensor]:
        wide, prior = self.networks.wide, run["prior"][..., 0, :]
        shift = (centres(truth) - centres(prior)) / sides(prior).clamp(min=2)
        shares = (1 - (shift[..., None, :] - wide.shifts).abs() / wide.spacing).clamp(min=0).prod(-1)
        movements = encode(run["found"], truth)  # Kang et al., Eq. 2
        within_reach = movements.abs().amax(-1) < 0.7
        errors = functional.smooth_l1_loss(  # Eq. 4 to 6
            run["movements"][..., 0, :],
            movements.clamp(-1, 1) / MOVEMENT_STD,
            reduction="none",
            beta=SMOOTH_BELOW,
        )
        return {
            "wide": 0.5 * weighted_mean(-(shares * run["shift_logits"].log_softmax(-1)).sum(-1), weights),
            "close": weighted_mean(errors.sum(-1), weights * within_reach),
        }

    def _matching_loss(self, run: dict[str, Tensor], truth: Tensor, weights: Tensor) -> Tensor:
        """Each cell of the anchor should match the place to which the object's motion has taken it.

        This is 36 lessons for the trunk where the box alone is one.
        """
        close, settings = self.networks.close, self.networks.settings
        count, grid = settings.cells**2, settings.close_grid
        points = close.points[:count]
        logits = close.query(run["anchor"]) @ run["search"][..., 0, :, :].transpose(-1, -2)
        likelihoods = (logits + close.nearness[count:]).log_softmax(-1).unflatten(-1, (grid, grid))
        shift, growth = encode(run["found"], move(truth, run["anchor_error"]))[..., None, :].split(2, -1)
        cells = (shift + points * growth.exp()) * settings.cells + (grid - 1) / 2
        across, down = (
            (1 - (cells[..., None] - torch.arange(grid, device=cells.device)).abs()).clamp(min=0).unbind(-2)
        )
        errors = -((likelihoods * across[..., None, :]).sum(-1) * down).sum(-1)
        # A box's corners are mostly background, as is all of an anchor that had slipped off.
        weights = (weights * (run["anchor_error"].abs().amax(-1) < 0.35))[..., None]
        return weighted_mean(errors, weights * (-6 * points.square().sum(-1)).exp())

    def _identity_loss(
        self, seen: list[dict[str, Tensor]], patches: tuple[Tensor, ...], ids: Tensor, detectable: Tensor
    ) -> Tensor:
        """Now and then, each follower meets its own object and three others, half a clip away in time."""

        def met(values: Tensor) -> Tensor:
            return torch.stack([values.roll(rows, 1) for rows in (0, 1, 3, -2)], 2)

        same, logits, weights = met(ids) == ids[..., None], [], []
        for t in range(len(seen), 0, -IDENTITY_EVERY):
            state, other = seen[t - 1], (t + len(patches) // 2) % len(patches)
            logits += self.stages["recognise"](met(patches[other]), state["templates"], state["memory"])
            weights.append(met(detectable[other]) * state["started"][..., None])
        targets = same.float().expand(len(logits), -1, -1, -1)
        return weighted_cross_entropy(torch.stack(logits), targets, torch.stack(weights))


class _FixedBoxes(nn.Module):
    """A pool that gives its boxes no gradient, as `CpuPool` gives none."""

    def __init__(self, pool: BilinearPool) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, features: Tensor, boxes: Tensor, level: Tensor) -> tuple[Tensor]:
        return self.pool(features, boxes.detach(), level)
