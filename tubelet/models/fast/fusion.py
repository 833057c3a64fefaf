"""Clip mode: merges the tubelets that ran forwards and backwards between two detections."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import iou
from tubelet.models.table import Trail, read_life, read_window, take, write_window

STRAIGHT = 0.05  # the weight of the straight line, which takes over where both followers failed


def from_end(values: Tensor) -> Tensor:
    """The sum of each frame's value (..., T) and those of the later frames."""
    return values.sum(-1, keepdim=True) - values.cumsum(-1) + values


class Fuse(nn.Module):
    def __init__(self, hold: int) -> None:
        super().__init__()
        self.hold = hold

    def forward(
        self,
        window: Tensor,
        backward: Tensor,
        life: Tensor,
        sighting: Tensor,
        partner: Tensor,
        corrected: Tensor,
        scores: Tensor,
    ) -> tuple[Tensor, ...]:
        """window: (B, N, T, 12); backward: (B, D, T, 5); `life` and `sighting` from before the keyframe.

        Returns the tracks' window, the detections' window (B, D, T, 12), a number over 0 for each track
        with frames to report (B, N), and how many frames are now final (B, 1).
        """
        path, trail = read_window(window)
        age = from_end(torch.ones_like(trail.cut[:, :1])) - 1
        now = (age == 0).float()
        trail = trail._replace(keyframe=torch.maximum(trail.keyframe, now))
        matched, row = (partner >= 0)[..., None], partner.clamp(min=0)
        unseen = read_life(life).unseen.clamp(min=1)[..., None]
        traced = take(backward, row)
        boxes = self._blend(path, trail.forward, traced, age / unseen, sighting[..., :4], corrected)
        span = matched & (age < unseen)
        old = trail._replace(
            backward=torch.where(span, traced[..., 4], trail.backward),
            agreement=torch.where(span, iou(path, traced[..., :4]), trail.agreement),
            score=trail.score + now * matched * take(scores, row)[..., None],
            bridged=torch.where(span, 1.0, trail.bridged),
            plausible=torch.where(span, 1.0, trail.plausible),
        )

        keyframe, cut = trail.keyframe[:, :1], trail.cut[:, :1]
        same_scene = from_end(cut) - cut < 0.5
        reachable = same_scene & (from_end(keyframe) < 1.5)
        back, zero = backward[..., 4] * same_scene, torch.zeros_like(backward[..., 4])
        new = Trail(
            zero + now,
            back,
            zero,
            now * scores[..., None],
            zero + now,
            zero + reachable,
            zero + keyframe,
            zero + cut,
        )
        return (
            write_window(torch.where(span[..., None], boxes, path), old),
            write_window(backward[..., :4], new),
            old.plausible.sum(-1) * read_life(life).hits,
            (age >= self.hold).sum(-1),
        )

    def _blend(
        self, path: Tensor, sure: Tensor, traced: Tensor, past: Tensor, start: Tensor, end: Tensor
    ) -> Tensor:
        """past: (B, N, T), from 1 on the last detection `start` to 0 on this one, `end`."""
        back, start, end = traced[..., :4], start[:, :, None], end[:, :, None]
        reached = (((past - 1).abs() < 1e-4) & (traced[..., 4] > 0)).float()[..., None]
        arrival = (back * reached).sum(2, keepdim=True) + start * (1 - reached.sum(2, keepdim=True))
        share = past.clamp(max=1)[..., None]
        # Each follower's final error is spread over its way, and says how far to believe it.
        ways = [
            path + (1 - share) * (end - path[:, :, -1:]),
            back + share * (start - arrival),
            end + share * (start - end),
        ]
        forward = (sure * iou(path[:, :, -1:], end) ** 3)[..., None] * (0.2 + share)
        backward = (traced[..., 4] * iou(arrival, start) ** 3)[..., None] * (1.2 - share)
        return (forward * ways[0] + backward * ways[1] + STRAIGHT * ways[2]) / (forward + backward + STRAIGHT)
