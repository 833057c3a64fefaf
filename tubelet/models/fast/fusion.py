"""Clip mode: merges the tubelets that ran forwards and backwards between two detections."""

import torch
from torch import Tensor

from tubelet.models.boxes import centres, corners, iou, sides
from tubelet.models.fast.columns import Trail, read_life, read_window, write_window
from tubelet.models.table import running_sum, take
from tubelet.models.wiring import NamedStage

STRAIGHT = 0.05  # the weight of the straight line, which takes over where both followers failed
SURE = 0.7  # the confidence down to which an object is shown before its first detection and after its last
DOUBLED_IOU = 0.4


def from_end(values: Tensor) -> Tensor:
    """The sum of each entry's value (..., T) and those of the later entries."""
    return running_sum(values, backwards=True)


class Fuse(NamedStage):
    outputs = ("window", "det_window", "pending")

    def forward(
        self,
        window: Tensor,
        backward: Tensor,
        life: Tensor,
        observation: Tensor,
        match: Tensor,
        corrected: Tensor,
        det_indices: Tensor,
    ) -> tuple[Tensor, ...]:
        """window: (B, N, T, columns); backward: (B, D, T, 5); `life` and `observation` from before now.

        Gives both the tracks' window and the detections', and a number over 0 for each track with entries
        to report (B, N).
        """
        track, (path, trail) = read_life(life), read_window(window)
        keyframe, cut, seconds, frames = (column[:, :1] for column in trail[-4:])
        now = (from_end(torch.ones_like(cut)) == 1).float()
        keyframe = torch.maximum(keyframe, now)
        matched, row = (match >= 0)[..., None], match.clamp(min=0)
        traced, detected = take(backward, row), (trail.detection > 0).float()
        since = from_end(detected)
        span = matched & (since == 0)
        past = ((from_end(seconds) - seconds) / track.unseen.clamp(min=1e-4)[..., None]).clamp(max=1)
        boxes = self._blend(path, trail, traced, past, detected * (since == 1), observation, corrected)
        boxes = torch.where(span[..., None], boxes, path)
        old = trail._replace(
            backward=torch.where(span, traced[..., 4], trail.backward),
            detection=trail.detection + now * matched * (take(det_indices, row)[..., None] + 1),
            bridged=torch.where(span, 1.0, trail.bridged),
            keyframe=torch.maximum(trail.keyframe, now),
        )

        # An object that comes out from behind another is traced back onto that one.
        back, earliest = backward[..., :4], (from_end(keyframe) == 2) * keyframe
        then, others = ((each * earliest[..., None]).sum(2) for each in (back, boxes))
        there = ((old.bridged + old.plausible) * earliest).sum(2) * track.confirmed > 0
        rival = (iou(then[:, :, None], others[:, None]) * there[:, None]).argmax(2)
        doubled = (iou(back, take(boxes, rival)) > DOUBLED_IOU) & take(there, rival)[..., None]
        failed = ((backward[..., 4] < SURE) | doubled).float() * (1 - now)
        zero, (x, y) = torch.zeros_like(failed), centres(back).unbind(-1)
        new = Trail(
            forward=zero + now,
            backward=backward[..., 4],
            detection=now * (det_indices[..., None] + 1),
            bridged=zero + now,
            plausible=(
                (from_end(failed) == 0) & (from_end(cut) - cut == 0) & (from_end(keyframe) < 2)
            ).float(),
            x=x,
            y=y,
            keyframe=zero + keyframe,
            cut=zero + cut,
            seconds=zero + seconds,
            frames=zero + frames,
        )
        return self.named(
            window=write_window(boxes, old),
            det_window=write_window(back, new),
            pending=(old.plausible + old.bridged).sum(-1) * track.confirmed,
        )

    def _blend(
        self,
        path: Tensor,
        trail: Trail,
        traced: Tensor,
        past: Tensor,
        last_detection: Tensor,
        observation: Tensor,
        end: Tensor,
    ) -> Tensor:
        """past: (B, N, T), from 1 on the last detection to 0 on this one, `end`."""
        back, end, share = traced[..., :4], end[:, :, None], past[..., None]
        reached = (last_detection * (traced[..., 4] > 0))[..., None]
        start, arrival = ((each * reached).sum(2, keepdim=True) for each in (path, back))
        returned = torch.where(reached.sum(2) > 0, iou(arrival, start), 0.7)
        # The prediction has moved with the camera, so this line is straight on the ground.
        predicted = torch.stack([trail.x, trail.y], -1)
        centre = predicted + (1 - share) * (centres(end) - predicted[:, :, -1:])
        straight = corners(centre, sides(end) + share * (sides(observation[:, :, None, :4]) - sides(end)))
        # Each follower's final error is spread over its way, and says how far to believe it.
        ways = [path + (1 - share) * (end - path[:, :, -1:]), back + share * (start - arrival)]
        forward = (trail.forward * iou(path[:, :, -1:], end) ** 3)[..., None] * (0.2 + share)
        backward = (traced[..., 4] * returned**3)[..., None] * (1.2 - share)
        return (forward * ways[0] + backward * ways[1] + STRAIGHT * straight) / (
            forward + backward + STRAIGHT
        )
