"""Runs the follower stages through a clip on their own outputs, and scores them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.bundles.program import run_steps
from tubelet.models.boxes import centres, encode, iou, sides
from tubelet.models.fast.correlation_tpn import MOVEMENT_STD
from tubelet.models.fast.follower import Follower, choose, renew
from tubelet.models.fast.networks import FOLLOWER, Networks, advance_steps, seed_steps
from tubelet.models.table import Options
from tubelet.training.clips import Clips

KEYFRAME_PROBABILITY = 0.06
RESCUE_PROBABILITY = (
    0.3  # a follower that has lost its object teaches the TPN nothing, so it is soon put back
)
SMOOTH_BELOW = 0.15  # Kang et al. use 1, which leaves errors under a tenth of a box almost unpunished
WATCHED = ("prior", "shift_logits", "found", "movements", "candidates", "logits", *FOLLOWER)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def weighted_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean(
        functional.binary_cross_entropy_with_logits(logits, targets, reduction="none"), weights
    )


class Rollout(nn.Module):
    def __init__(self, networks: Networks, height: int, width: int) -> None:
        super().__init__()
        self.networks = networks
        self.stages = nn.ModuleDict(networks.stages(height, width))

    def forward(self, clips: Clips) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Returns the losses by name, and the mean IoU of the followed boxes."""
        count, length = clips.pixels.shape[:2]
        stages = dict(self.stages.items())
        with torch.autocast("cuda", torch.bfloat16, enabled=clips.pixels.is_cuda, cache_enabled=False):
            (features,) = self.networks.trunk(clips.pixels.flatten(0, 1))
        seeded = run_steps(seed_steps(), stages, {"features": features, "boxes": clips.boxes.flatten(0, 1)})
        seeds = [
            Follower(*each)
            for each in zip(
                *(seeded[n].unflatten(0, (count, length)).unbind(1) for n in FOLLOWER), strict=True
            )
        ]
        frames = features.unflatten(0, (count, length)).unbind(1)
        detectable = clips.present & (clips.visibility > 0.5)

        follower, started = seeds[0], detectable[:, 0]
        options = features.new_zeros(count, len(Options._fields))
        seen: list[dict[str, Tensor]] = []
        for t in range(1, length):
            given = {"features": frames[t], "options": options, **follower._asdict()}
            named = run_steps(advance_steps(), stages, given)
            seen.append({"started": started, **{name: named[name] for name in WATCHED}})
            follower = Follower(*(named[name] for name in FOLLOWER))
            astray = iou(follower.boxes, clips.boxes[:, t]) < 0.25
            lucky = clips.luck[:, t] < torch.where(astray, RESCUE_PROBABILITY, KEYFRAME_PROBABILITY)
            follower = renew(follower, seeds[t], detectable[:, t] & lucky)
            follower = Follower(
                *(choose(started, old, new) for old, new in zip(follower, seeds[t], strict=True))
            )
            started = started | detectable[:, t]

        run = {name: torch.stack([step[name] for step in seen], 1) for name in seen[0]}
        truth, live = clips.boxes[:, 1:], run["started"] & clips.present[:, 1:]
        visible = ((clips.visibility[:, 1:] - 0.15) / 0.45).clamp(0, 1)
        overlaps = iou(run["candidates"].detach(), truth[..., None, :])
        both = torch.ones_like(overlaps)
        losses = {
            **self._motion_losses(run, truth, live * (0.6 + 0.4 * visible)),
            "overlap": 2 * weighted_cross_entropy(run["logits"][..., 0], overlaps, live[..., None] * both),
            "visibility": weighted_cross_entropy(
                run["logits"][..., 1], visible[..., None] * both, run["started"][..., None] * both
            ),
            "identity": self._identity_loss(
                run, seeded["patches"].unflatten(0, (count, length)), clips, detectable
            ),
        }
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

    def _identity_loss(
        self, run: dict[str, Tensor], patches: Tensor, clips: Clips, detectable: Tensor
    ) -> Tensor:
        """Each follower meets its own object and three others, as they look half a clip away in time."""
        length = clips.pixels.shape[1]

        def met(values: Tensor) -> Tensor:
            shifted = values.roll(length // 2, 1)[:, 1:]
            return torch.stack([shifted.roll(rows, 2) for rows in (0, 1, 3, -2)], 3)

        arguments = (met(patches[:, :, :, 0]), run["templates"], run["memory"])
        (logits,) = self.stages["recognise"](*(each.flatten(0, 1) for each in arguments))
        same = met(clips.ids[:, None].expand(-1, length, -1)) == clips.ids[:, None, :, None]
        weights = met(detectable) * run["started"][..., None] * torch.where(same, 0.5, 1.0)
        return weighted_cross_entropy(logits.view_as(same), same.float(), weights)
