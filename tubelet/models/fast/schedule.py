"""What happens on every frame besides following: ageing, scene cuts and the choice of keyframes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tubelet.bundles.program import LONGEST_GAP
from tubelet.models.fast.follower import VISIBLE
from tubelet.models.table import INACTIVE, LOST, Trail, read_life, read_options, write_window

BLOCK = 16  # pixels of the trunk's input to one of the thumbnail
PACE = 5
CUT_CHANGE, CUT_RATIO = 0.3, 2.5  # a cut decorrelates the picture, and far more than its last frames did
CUT_SHARE, STIRRED = 0.25, 0.05  # so does one object on a plain ground, but a cut stirs much of the picture
CALM_GAP = 1.25  # of the budget's gap: quiet stretches save calls for busy ones
MOST_CREDIT, MOST_DEBT = 3.0, 2.0  # keyframes that may be saved up, and borrowed for cuts
INSTALMENT = 0.2  # the share of the budget that pays for the first and the last frame, until both are paid


class Glance(nn.Module):
    """Compares the frame's thumbnail with the last one."""

    def forward(self, pixels: Tensor, thumbnail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """pixels: (B, 3, H, W). Returns the thumbnail, 1 less the correlation (B, 1), each cell's change."""
        # Average pooling, in a form that ONNX Runtime runs four times as fast.
        lines = pixels.new_full((1, BLOCK), 1 / BLOCK) @ pixels.unflatten(2, (-1, BLOCK))
        now = lines.squeeze(3).unflatten(3, (-1, BLOCK)).mean(-1)
        # A blank frame may be a camera's fault, so the next picture is compared with the one before it.
        contrast = (now - now.mean((2, 3), keepdim=True)).abs().amax((1, 2, 3), keepdim=True)
        now = torch.where(contrast < STIRRED, thumbnail, now)
        pair = torch.stack([now, thumbnail], 1)
        coarse = functional.avg_pool2d(pair.flatten(1, 2), 2).flatten(1).unflatten(1, (2, -1))
        coarse = coarse - coarse.mean(-1, keepdim=True)
        # The constant makes two plain frames alike, whatever their noise.
        coarse = coarse / (coarse.square().mean(-1, keepdim=True) + 0.01).sqrt()
        change = 0.5 * (coarse[:, 0] - coarse[:, 1]).square().mean(-1, keepdim=True)
        return now, change, (now - thumbnail).abs().mean(1)


class Tick(nn.Module):
    """Ages the tracks by a frame, ends them at a cut, and says whether the detector should run."""

    across: Tensor
    down: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("across", torch.arange(BLOCK / 2, width, BLOCK), persistent=False)
        self.register_buffer("down", torch.arange(BLOCK / 2, height, BLOCK), persistent=False)

    def forward(
        self,
        boxes: Tensor,
        status: Tensor,
        life: Tensor,
        change: Tensor,
        stir: Tensor,
        pace: Tensor,
        elapsed: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """elapsed: (B, 1) seconds since the last frame. Returns life, pace, trail (B, N, 1, 12), keyframe."""
        age, gap, credit, doubt, usual_change = pace.split(1, -1)
        _, every, budget, _ = read_options(options)
        widespread = (stir > STIRRED).float().mean((1, 2))[:, None] > CUT_SHARE
        cut = (age > 1) & widespread & (change > CUT_CHANGE) & (change > CUT_RATIO * usual_change)
        usual_change = torch.where(age > 1, 0.5 * (usual_change + change), change * age)

        now = read_life(life)
        stage = torch.where(cut, INACTIVE, now.stage)
        now = now._replace(stage=stage, unseen=now.unseen + 1, unseen_seconds=now.unseen_seconds + elapsed)
        active, confidence = stage != INACTIVE, status[..., 3]
        held = (active & (stage != LOST)).float()

        failing = (held * (confidence < VISIBLE)).sum(1, keepdim=True) / held.sum(1, keepdim=True).clamp(
            min=1
        )
        worry = failing + self._strangers(boxes, held, stir) + (2 * elapsed - 0.2).clamp(0, 1)
        income = torch.where(age * budget < 2 / INSTALMENT, 1 - INSTALMENT, 1.0) * budget
        gap, credit, doubt = gap + 1, (credit + income).clamp(max=MOST_CREDIT), doubt + 1 + worry
        # A cut leaves a doubt that nothing but a keyframe ends, in case there is no credit for one now.
        doubt = torch.where(cut, 1e6, doubt)
        needed = (doubt * budget >= CALM_GAP) & (credit >= torch.where(cut, 1 - MOST_DEBT, 1.0))
        due = needed | (credit >= MOST_CREDIT) | (gap >= LONGEST_GAP)
        keyframe = (age == 0) | ((every > 0) & (gap >= every)) | ((every == 0) & due)
        called = keyframe.float()
        credit = torch.where(age == 0, 0.0, credit - called)
        paced = [(age + 1).clamp(max=1e4), gap * (1 - called), credit, doubt * (1 - called), usual_change]

        zero = torch.zeros_like(held)
        forward = confidence.clamp(min=1e-3) * active
        trail = Trail(forward, zero, zero, zero, zero, held, zero + called, zero + cut)
        return (
            torch.stack(now, -1),
            torch.cat(paced, -1),
            write_window(boxes, trail)[:, :, None],
            keyframe.long(),
        )

    def _strangers(self, boxes: Tensor, held: Tensor, stir: Tensor) -> Tensor:
        """From 0 to 1: how much moves outside every track, beyond what the camera's own motion explains."""
        x0, y0, x1, y1 = boxes.split(1, -1)
        columns = (self.across > x0 - BLOCK) & (self.across < x1 + BLOCK)
        rows = ((self.down > y0 - BLOCK) & (self.down < y1 + BLOCK)) * held[..., None]
        outside = rows.transpose(1, 2) @ columns.float() == 0
        moving = stir > 0.12 + 6 * stir.mean((1, 2), keepdim=True)
        return ((moving & outside).float().sum((1, 2)) / 6).clamp(max=1)[:, None]
