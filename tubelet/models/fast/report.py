"""From the table to what the user sees.

An object is its box from 0 to 1; its score; its class; 0 if hidden, 1 if propagated or 2 if detected; and its
detection's place. In live mode its box's velocity follows.
"""

import torch
from torch import Tensor

from tubelet.models.boxes import area, centres, intersection, sides
from tubelet.models.fast.columns import (
    LOST,
    Life,
    Trail,
    in_view,
    read_life,
    read_window,
    write_window,
)
from tubelet.models.fast.follower import velocity
from tubelet.models.fast.fusion import SURE, from_end
from tubelet.models.fast.observation import at_edge, legible, predict
from tubelet.models.fast.smoothing import smooth
from tubelet.models.selection import STRONGEST, by_class
from tubelet.models.table import read_options, running_sum, take
from tubelet.models.wiring import NamedStage

OBJECT = 8
COAST_SECONDS = 0.3  # for which a hidden object is still shown where its velocity puts it
OVERLOOKED, OVERLOOKED_SECONDS = 0.6, 1.0  # the confidence and time for which a missed object is still shown
BEHIND_SECONDS = 0.8  # and one that has gone behind another
RECENT = 4  # steps, whose mean velocity carries a box to the frames before the next
HOLD_SECONDS, HOLD_FRAMES = 2.0, 50  # clip mode keeps frames open for whichever is less


def expected(
    boxes: Tensor, status: Tensor, track: Life, link: Tensor, extent: Tensor, options: Tensor
) -> Tensor:
    """Whether each track (B, N) should be in view, by what is known up to now."""
    hidden, confidence = status[..., 2], status[..., 3]
    inland = at_edge(boxes, extent).float().sum(-1) == 0
    coasting = (hidden * link[:, 3:] <= COAST_SECONDS) & inland & (read_options(options).following == 0)
    # The detector misses now and then what the follower has never lost sight of.
    recent = (track.unseen < OVERLOOKED_SECONDS) | ((track.disturbed == 0) & (track.misses < 3))
    overlooked = (track.stage == LOST) & recent & (track.confirmation > 1) & (confidence > OVERLOOKED)
    # One that has long been followed and has just gone behind another is still there.
    behind = (
        (track.stage == LOST) & (track.covered > 0) & (track.length > 1) & (track.unseen < BEHIND_SECONDS)
    )
    behind = behind & inland
    return (in_view(track) & ((hidden == 0) | coasting)) | (overlooked & (track.covered == 0)) | behind


class _Report(NamedStage):
    extent: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("extent", torch.tensor([width, height] * 2).float(), persistent=False)

    def _objects(
        self, boxes: Tensor, scores: Tensor, shown: Tensor, detection: Tensor, track: Life, wanted: Tensor
    ) -> Tensor:
        """boxes: (B, N, T, 4); scores, shown, detection: (B, N, T). Returns (B, N, T, OBJECT)."""
        inside = torch.minimum(boxes.clamp(min=0), self.extent)
        chosen = (by_class(wanted, track.label) > 0) & (track.confirmed > 0)
        visible = (sides(inside).amin(-1) > 0.1) & (intersection(inside, boxes) > 0.25 * area(sides(boxes)))
        shown = (shown & visible & chosen[..., None]) * (1 + (detection > 0).float())
        columns = [scores, torch.zeros_like(scores) + track.label[..., None], shown, detection - 1]
        return torch.cat([inside / self.extent, torch.stack(columns, -1)], -1)


class Record(_Report):
    """The present frame's entry of a window, (B, N, 1, columns)."""

    outputs = ("trail",)

    def forward(
        self,
        boxes: Tensor,
        status: Tensor,
        life: Tensor,
        observation: Tensor,
        keyframe: Tensor,
        cut: Tensor,
        det_link: Tensor,
        elapsed: Tensor,
        skipped: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        track, confidence = read_life(life), status[..., 3]
        zero, (x, y) = torch.zeros_like(confidence), centres(predict(observation, track.unseen)).unbind(-1)
        sure = (confidence > SURE) | (legible(boxes) < 0.5)
        trail = Trail(
            forward=(confidence * legible(boxes)).clamp(min=1e-3),
            backward=zero,
            detection=zero,
            bridged=zero,
            plausible=(expected(boxes, status, track, det_link, self.extent, options) & sure).float(),
            x=x,
            y=y,
            keyframe=zero + keyframe,
            cut=zero + cut,
            seconds=zero + elapsed,
            frames=zero + skipped + 1,
        )
        return self.named(trail=write_window(boxes, trail)[:, :, None])


class LiveReport(_Report):
    """The objects of the present frame, (B, N, 1, OBJECT + 4)."""

    outputs = ("objects",)

    def forward(
        self,
        boxes: Tensor,
        history: Tensor,
        status: Tensor,
        life: Tensor,
        det_link: Tensor,
        wake: Tensor,
        options: Tensor,
        wanted: Tensor,
    ) -> tuple[Tensor, ...]:
        track = read_life(life)
        shown = expected(boxes, status, track, det_link, self.extent, options)
        columns = (track.score * (0.5 + 0.5 * status[..., 3]), shown, track.detection)
        scores, shown, detection = (column[..., None] for column in columns)
        objects = self._objects(boxes[:, :, None], scores, shown, detection, track, wanted)
        shift, zoom, seconds = det_link[:, None].split([2, 1, 1], -1)
        camera = (torch.cat([shift] * 2, -1) + zoom * (boxes - self.extent / 2)) / seconds.clamp(min=1e-3)
        own = velocity(history[:, :, -RECENT:])
        # A shaking camera does not go on as it went, so only a part of its motion is trusted.
        motion = (torch.cat([own, own], -1) + 0.8 * camera) * (1 - wake[:, None, 2:3]) / self.extent
        return self.named(objects=torch.cat([objects, motion[:, :, None]], -1))


class Extrapolate(NamedStage):
    """Live mode's objects on a frame whose pixels are not read, `elapsed` (B, 1) after the last that was."""

    outputs = ("objects",)

    def forward(self, objects: Tensor, elapsed: Tensor) -> tuple[Tensor, ...]:
        boxes, said, shown, detection, motion = objects.split([4, 2, 1, 1, 4], -1)
        boxes = (boxes + motion * elapsed[:, None, None]).clamp(0, 1)
        left = (boxes[..., 2:] - boxes[..., :2]).amin(-1, keepdim=True) > 2e-4
        return self.named(objects=torch.cat([boxes, said, shown.clamp(max=1) * left, detection, motion], -1))


class ClipReport(_Report):
    """The objects of every held frame (B, N, F, OBJECT), and how many entries are now final (B, 1)."""

    outputs = ("objects", "ready")

    def forward(self, window: Tensor, life: Tensor, positions: Tensor, wanted: Tensor) -> tuple[Tensor, ...]:
        """positions: (B, F), each frame's entry in the window, and the share of its way to the next."""
        track, (boxes, trail) = read_life(life), read_window(window)
        cut, seconds, frames = (column[:, :1] for column in trail[-3:])
        # One detection that no other has confirmed is no track, unless the detector was all but certain.
        ghost = (track.hits < 2) & (track.misses > 0) & (track.strength < STRONGEST)
        shown = torch.maximum(trail.bridged, trail.plausible) * ~ghost[..., None]
        sure = torch.maximum(torch.maximum(trail.forward, trail.backward), trail.detection.clamp(max=1))
        boxes = smooth(boxes, shown, running_sum(seconds))
        scores = track.score[..., None] * (0.5 + 0.3 * sure + 0.2 * trail.bridged)
        entries = torch.cat([boxes, torch.stack([scores, shown, sure, trail.detection, trail.cut], -1)], -1)

        entry = positions.floor()
        share, last = (positions - entry)[:, None], torch.ones_like(cut[:, 0]).sum(1, keepdim=True) - 1
        before, after = (
            take(entries.transpose(1, 2), torch.minimum(entry + each, last).long()).transpose(1, 2)
            for each in (0, 1)
        )
        _, was_shown, was_sure, detection, _ = before[..., 4:].unbind(-1)
        _, is_shown, is_sure, _, is_cut = after[..., 4:].unbind(-1)
        # Where an object comes or goes between two entries, the nearer one decides; at a cut, neither knows.
        nearer = torch.where(share < 0.5, was_shown, is_shown) * ((is_cut == 0) | (share == 0))
        weight = torch.where(was_shown + was_sure < 0.3, 1.0, share * (is_shown + is_sure >= 0.3))
        mixed = before[..., :5] + weight[..., None] * (after[..., :5] - before[..., :5])
        objects = self._objects(
            mixed[..., :4],
            mixed[..., 4],
            was_shown * is_shown + nearer > 0,
            detection * (share == 0),
            track,
            wanted,
        )
        final = (from_end(seconds) - seconds >= HOLD_SECONDS) | (from_end(frames) - frames >= HOLD_FRAMES)
        return self.named(objects=objects, ready=final.sum(-1))
