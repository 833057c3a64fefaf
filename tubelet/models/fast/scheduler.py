"""Decides when pixels are next read, and whether the detector runs. Work is spent by the second."""

import math

import torch
from torch import Tensor

from tubelet.bundles.program import LONGEST_GAP
from tubelet.models.boxes import iou
from tubelet.models.fast.columns import (
    INACTIVE,
    Life,
    Scheduler,
    in_view,
    ramp,
    read_life,
    read_scheduler,
)
from tubelet.models.fast.follower import velocity
from tubelet.models.fast.observation import FIRST_SPEED, is_moving, size
from tubelet.models.fast.thumbnail import CELL, Cells
from tubelet.models.selection import strength
from tubelet.models.table import read_options
from tubelet.models.wiring import NamedStage

STEP_SECONDS, CHECK_SECONDS, IDLE_KEYFRAME_SECONDS = 0.12, 0.2, 10.0
FOLLOW_SECONDS = 0.04  # with no detector to correct it, a follower needs short steps
CALM_SECONDS = 0.6  # of stillness, after which only the motion check runs
STEP_REACH = 0.4  # sizes that the objects may move in a step
BRISK = 3.0  # sizes a second, beyond which keyframes come faster too
SWAYING = 0.15  # the share of the usual keyframes, while pixels change only in boxes that stay put
USUAL_SURPRISE, MOST_TEMPO = 0.45, 30.0
LONGEST_STRIDE, PHASES = 30, 720720
RELEASE_FRAMES = 30
RESERVE, RESERVE_RATE = 4.0, 0.4  # keyframes that may be saved for sudden motion, and how many a second
CLUTTER_CELLS, CLUTTER_SECONDS = 40, 60.0  # the most that may be taken for a clock, and for how long
MOST_CREDIT = 3.0
INSTALMENT = 0.2  # the share of a budget that pays for the first and the last frame, which are keyframes


def _mean(values: Tensor, counted: Tensor, prior: float = 1e-3) -> Tensor:
    """Over the rows (B, N) that are counted, and `prior` more that are 0. Returns (B, 1)."""
    return (values * counted).sum(1, keepdim=True) / (counted.float().sum(1, keepdim=True) + prior)


def _speed(boxes: Tensor, history: Tensor, observation: Tensor, track: Life) -> Tensor:
    """The objects' root mean square speed in sizes a second, (B, 1), with what a swerve has left in doubt."""
    doubt = (observation[..., 8] - FIRST_SPEED**2).clamp(min=0)
    return _mean((velocity(history) / size(boxes)).square().sum(-1) + doubt, in_view(track)).sqrt()


def _young(track: Life) -> Tensor:
    """The share of the tracks in view whose motion is not known yet, (B, 1)."""
    return _mean((track.hits < 2).float(), in_view(track))


class Schedule(NamedStage):
    """Runs whenever pixels have been read: ages the tracks, and says whether this is a keyframe."""

    outputs = ("life", "scheduler", "clutter", "keyframe")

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
        clutter: Tensor,
        cut: Tensor,
        restored: Tensor,
        camera: Tensor,
        scheduler: Tensor,
        elapsed: Tensor,
        skipped: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """elapsed, skipped: (B, 1), the seconds and the frames between the last pixels read and these.

        clutter: (B, rows, columns), 1 where a few cells have called the detector; it fades once they stop.
        """
        state, chosen, track = read_scheduler(scheduler), read_options(options), read_life(life)
        frames, first, seen = (skipped + 1).clamp(min=0), state.age == 0, in_view(track)
        # A flickering lamp or a clock changes the same few cells again and again.
        few = (motion_map.sum((1, 2)) <= CLUTTER_CELLS)[:, None, None]
        motion = motion_map * ~(few & (clutter > 0.5))
        outside = self.cells.outside(boxes, seen, 1.5 * CELL)
        untracked, changing = ((motion * each).sum((1, 2))[:, None] for each in (outside, 1))

        unsettled = is_moving(observation) | (status[..., 2] > 0) | (iou(boxes, observation[..., :4]) < 0.7)
        busy = (_mean(unsettled.float(), seen) > 0) & (chosen.following == 0)
        busy = (
            busy | (_young(track) * (1 - chosen.following) > 0) | (camera.abs().amax(1, keepdim=True) > 0.5)
        )
        upheaval = (cut + restored > 0) & ~first
        # What the detector is about to look at keeps nothing awake, unless it goes on.
        calm = torch.where(
            changing > 0, (state.calm - CALM_SECONDS).clamp(0.0, CALM_SECONDS / 2), state.calm + elapsed
        )
        calm = torch.where((changing > CLUTTER_CELLS) | upheaval | first, 0.0, calm).clamp(max=10)
        calm = torch.where(busy, calm.clamp(max=CALM_SECONDS / 2), calm)

        unexplained = (untracked + state.unexplained > 0) & ~first
        hurry = torch.maximum(state.tempo.exp(), _speed(boxes, history, observation, track) / BRISK)
        rate = chosen.keyframe_rate * hurry * (1 + 2 * ramp(_young(track), 0.2, 0.6))
        rate = rate * torch.where(busy | unexplained, 1.0, SWAYING * (changing > 0))
        need = state.need + elapsed * chosen.effort * rate.clamp(min=1 / IDLE_KEYFRAME_SECONDS)
        # A follower that fails on a new or a fast object may have been left behind; others are just hidden.
        flighty = (
            (track.hits < 2)
            | (observation[..., 8] > BRISK**2)
            | (velocity(history).norm(dim=-1) > BRISK * size(boxes)[..., 0])
        )
        slipping = _mean((flighty & (status[..., 2] > 0)).float(), seen) > 0.3
        sudden = ((untracked > 3 * state.untracked + 0.5) | slipping) & (state.reserve >= 1)
        need = torch.where(upheaval | sudden, need.clamp(min=1), need).clamp(max=1.5)

        age, gap, held = (each + frames for each in (state.age, state.gap, state.held))
        income = torch.where(age * chosen.budget < 2 / INSTALMENT, 1 - INSTALMENT, 1.0) * chosen.budget
        credit = torch.where(chosen.budget > 0, (state.credit + income * frames).clamp(max=MOST_CREDIT), 1.0)
        # Keyframes fall on steps, so the nearest is taken, and what that leaves over counts for the next.
        due = (need >= 1 - 0.5 * (need - state.need).clamp(0.0, 0.8)) & (credit >= 1)
        due = due | (held >= LONGEST_GAP)
        keyframe = first | ((chosen.every > 0) & (gap >= chosen.every)) | ((chosen.every == 0) & due)
        called = keyframe.float()
        release = (calm >= CALM_SECONDS) & (held >= RELEASE_FRAMES)

        saving = RESERVE_RATE + chosen.keyframe_rate * (rate == 0)  # quiet time pays for what comes after it
        fading = torch.exp(-elapsed / CLUTTER_SECONDS)[..., None]
        stray = torch.nn.functional.max_pool2d((motion_map * outside * few)[:, None], 3, 1, 1)[:, 0]
        interval = elapsed / frames.clamp(min=1)
        known = (state.interval > 0) & (interval > 0)
        state = Scheduler(
            age=age.clamp(max=1e4),
            phase=torch.where(first, 0.0, _remainder(state.phase + frames, PHASES)),
            interval=torch.where(
                known,
                0.7 * state.interval + 0.3 * interval.minimum(4 * state.interval),
                interval + state.interval,
            ),
            gap=gap * (1 - called),
            held=held * (1 - called) * ~release,
            release=release.float(),
            need=torch.where(first | (called * sudden > 0), 0.0, (need - called).clamp(min=-0.5)),
            credit=torch.where(first, 0.0, credit - called),
            reserve=(state.reserve + saving * elapsed - called * sudden + 2 * first).clamp(max=RESERVE),
            tempo=state.tempo,
            calm=calm,
            unexplained=unexplained * (1 - called),
            untracked=torch.where(
                first, 0.0, untracked + (state.untracked - untracked) * torch.exp(-elapsed / 0.5)
            ),
        )
        unseen = track.unseen + elapsed * (track.disturbed + track.misses > 0)
        track = track._replace(unseen=unseen, age=track.age + elapsed, detection=torch.zeros_like(unseen))
        return self.named(
            life=torch.stack(track, -1),
            scheduler=torch.cat(state, -1),
            clutter=(clutter * fading + stray * (called * ~first)[..., None] + motion_map - motion).clamp(
                max=1
            ),
            keyframe=keyframe.long(),
        )


class Adapt(NamedStage):
    """On a keyframe: the tempo rises with the objects' speed, and with how badly the tracks foretold them."""

    outputs = ("scheduler",)

    def forward(
        self,
        boxes: Tensor,
        history: Tensor,
        life: Tensor,
        observation: Tensor,
        det_boxes: Tensor,
        det_scores: Tensor,
        cut: Tensor,
        scheduler: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        state, track = read_scheduler(scheduler), read_life(life)
        overlap = iou(det_boxes[:, :, None], boxes[:, None]) * (track.stage != INACTIVE)[:, None]
        strong = (strength(det_scores, options) > 0.5) & (det_scores > 0)
        excess = _mean(1 - USUAL_SURPRISE - overlap.amax(2), strong, prior=1.0)
        foretold = (in_view(track).float().sum(1, keepdim=True) > 0) & (cut == 0)
        tempo = state.tempo + torch.maximum(3 * excess, 1.5 * excess) * foretold - 0.05
        least = (_speed(boxes, history, observation, track) / BRISK).clamp(min=1).log()
        tempo = torch.maximum(tempo, least).clamp(max=math.log(MOST_TEMPO))
        return self.named(scheduler=torch.cat(state._replace(tempo=tempo), -1))


class Plan(NamedStage):
    """Tells the host when pixels are next wanted: see `tubelet.engine.stream.Wake`."""

    outputs = ("wake",)

    def forward(
        self,
        boxes: Tensor,
        history: Tensor,
        life: Tensor,
        observation: Tensor,
        scheduler: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        state, chosen, track = read_scheduler(scheduler), read_options(options), read_life(life)
        usual = torch.where(chosen.following > 0, FOLLOW_SECONDS, STEP_SECONDS / chosen.effort.sqrt())
        period = torch.minimum(
            usual / state.tempo.exp(), STEP_REACH / (_speed(boxes, history, observation, track) + 1e-3)
        )
        period = torch.minimum(period, 1 / (chosen.keyframe_rate * chosen.effort))
        newcomers = (_young(track) > 0.3) & (state.gap == 0)
        idle = (state.calm >= CALM_SECONDS) & ~((_young(track) > 0) & (chosen.following == 0))
        period = torch.where(idle, CHECK_SECONDS, period)
        stride = (period / state.interval.clamp(min=1e-4)).round().clamp(1, LONGEST_STRIDE)
        stride = torch.where(state.interval > 0, stride, 1.0)
        # On a grid, so that a host can prepare the frames that will be wanted.
        frames = torch.where(newcomers, 1.0, stride - _remainder(state.phase, stride))
        frames = torch.where(chosen.every > 0, frames.minimum(chosen.every - state.gap), frames)
        seconds = 1.5 * stride * state.interval
        return self.named(wake=torch.cat([frames, seconds, idle.float(), state.release, stride], -1))


def _remainder(whole: Tensor, divisor: Tensor | float) -> Tensor:
    """TensorRT has no floating-point Mod."""
    return whole - ((whole + 0.5) / divisor).floor() * divisor
