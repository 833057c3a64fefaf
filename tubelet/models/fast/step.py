"""What a tracking step does around the follower, which counts in steps and knows nothing of the camera.

Between steps, a follower's `history` is in pixels a second.
"""

import torch
from torch import Tensor

from tubelet.models.fast.camera import moved
from tubelet.models.fast.columns import (
    INACTIVE,
    LOST,
    SUSPENDED,
    TRACKED,
    read_life,
    read_scheduler,
)
from tubelet.models.fast.follower import HISTORY, choose
from tubelet.models.fast.observation import is_moving, legible, predict
from tubelet.models.fast.thumbnail import CELL, Cells
from tubelet.models.table import read_options
from tubelet.models.wiring import NamedStage

FOUND_AGAIN = 0.75  # the confidence that ends a followed object's suspension
HOPELESS = 0.3  # the confidence under which the prediction is the better box
LONGEST_STEP = 2.0  # seconds; no velocity holds for longer


def step_seconds(elapsed: Tensor) -> Tensor:
    """elapsed: (B, 1)."""
    return elapsed.clamp(1e-3, LONGEST_STEP)


def scaled(history: Tensor, factor: Tensor) -> Tensor:
    """history: (B, N, HISTORY, 3); factor: (B, 1)."""
    return history * torch.cat([factor, factor, torch.ones_like(factor)], -1)[:, None, None]


def steady(velocity: Tensor) -> Tensor:
    """The history of a box that has always had this velocity (B, N, 2)."""
    step = torch.cat([velocity, torch.ones_like(velocity[..., :1])], -1)
    return step[:, :, None].expand(-1, -1, HISTORY, -1)


class _InFrame(NamedStage):
    centre: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor([width / 2, height / 2] * 2), persistent=False)


class Carry(_InFrame):
    """Before the follower: moves every box with the camera."""

    outputs = ("boxes", "history", "observation")

    def forward(
        self, boxes: Tensor, history: Tensor, observation: Tensor, camera: Tensor, elapsed: Tensor
    ) -> tuple[Tensor, ...]:
        seen, motion, variance = observation.split([4, 4, 1], -1)
        parts = [moved(seen, camera, self.centre), motion * (1 + camera[:, None, 2:]), variance]
        return self.named(
            boxes=moved(boxes, camera, self.centre),
            history=scaled(history, step_seconds(elapsed)),
            observation=torch.cat(parts, -1),
        )


class CarryBack(_InFrame):
    """The same on a detection's way back. `link` (B, 4) is the later step's camera motion and length."""

    outputs = ("boxes", "history")

    def forward(self, boxes: Tensor, history: Tensor, link: Tensor) -> tuple[Tensor, ...]:
        return self.named(
            boxes=moved(boxes, link[:, :3], self.centre, backwards=True), history=scaled(history, link[:, 3:])
        )


def _traced(boxes: Tensor, status: Tensor) -> Tensor:
    """One entry of the detections' way back: (B, D, 1, 5), the box and its confidence."""
    confidence = (status[..., 3] * legible(boxes)).clamp(min=1e-3)
    return torch.cat([boxes, confidence[..., None]], -1)[:, :, None]


class Trace(NamedStage):
    """The first entry of the detections' way back."""

    outputs = ("backward",)

    def forward(self, det_boxes: Tensor, det_status: Tensor) -> tuple[Tensor, ...]:
        return self.named(backward=_traced(det_boxes, det_status))


class TraceBack(NamedStage):
    """Each further one."""

    outputs = ("backward", "history", "link")

    def forward(
        self, boxes: Tensor, status: Tensor, history: Tensor, link: Tensor, step_link: Tensor
    ) -> tuple[Tensor, ...]:
        history = scaled(history, 1 / link[:, 3:].clamp(min=1e-3))
        return self.named(backward=_traced(boxes, status), history=history, link=step_link.clone())


class Settle(NamedStage):
    """After the follower: the prediction stands in where it failed, and a suspected cut suspends tracks."""

    outputs = ("boxes", "history", "status", "life", "det_link")

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.cells = Cells(height, width)

    def forward(
        self,
        boxes: Tensor,
        history: Tensor,
        status: Tensor,
        life: Tensor,
        observation: Tensor,
        motion_map: Tensor,
        cut: Tensor,
        restored: Tensor,
        camera: Tensor,
        scheduler: Tensor,
        elapsed: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        track, chosen = read_life(life), read_options(options)
        hidden, confidence, following = status[..., 2], status[..., 3], chosen.following > 0
        rows, columns = self.cells.lines(boxes, CELL / 2)
        changed = (((rows @ motion_map) * columns).sum(-1) > 0) | (camera.abs().amax(1, keepdim=True) > 0)
        # A small or faint object can move with no change that counts.
        unproven = (track.hits < 2) | is_moving(observation)
        disturbed = torch.maximum(track.disturbed, torch.maximum((changed | unproven).float(), cut))

        active = track.stage != INACTIVE
        stage = torch.where(active & (cut > 0), SUSPENDED, track.stage)
        resumed = (stage == SUSPENDED) & ((restored > 0) | (following & (confidence > FOUND_AGAIN)))
        stage = torch.where(resumed, torch.where(track.misses > 0, LOST, TRACKED), stage)
        # After a gap in the video, only what has not moved can be known for the same object.
        gap = elapsed > torch.maximum(chosen.max_age, 5 * read_scheduler(scheduler).interval)
        gap = gap & (read_scheduler(scheduler).interval > 0) & changed & ~following
        expired = following & (stage == SUSPENDED) & (track.unseen > chosen.max_age)
        stage = torch.where(gap | expired, INACTIVE, stage)

        # With no detector, the follower's last sure box is the observation.
        unseen = torch.where(following & (stage != SUSPENDED), 0.0, track.unseen)
        predicted = predict(observation, unseen + elapsed)
        blind = (legible(predicted) < 0.5) & ~following
        failed = ~following & (
            (stage == SUSPENDED) | ((stage == LOST) & (hidden > 0)) | (confidence < HOPELESS)
        )
        history = choose(blind, steady(observation[..., 4:6]), scaled(history, 1 / step_seconds(elapsed)))
        assumed = torch.cat(
            [status[..., :2], torch.zeros_like(status[..., :1]), status[..., :1] * 0 + 0.6], -1
        )
        track = track._replace(stage=stage, disturbed=disturbed, unseen=unseen)
        return self.named(
            boxes=choose(blind | failed, predicted, boxes),
            history=history,
            status=choose(blind, assumed, status),
            life=torch.stack(track, -1),
            det_link=torch.cat([camera, step_seconds(elapsed)], -1),
        )
