"""Track-RNN as a bundle's stages and programs. It follows the boxes that it is given on the first frame."""

import torch
from torch import Tensor, nn

from tubelet.bundles.program import Axis, Program, Step
from tubelet.models.fast.follower import HISTORY
from tubelet.models.paper import track_rnn
from tubelet.models.paper.clip import extent_of
from tubelet.models.paper.dense import Tail
from tubelet.models.paper.networks import PaperNetworks
from tubelet.models.paper.rpn import inside
from tubelet.models.paper.track_rnn import TEST_CANDIDATES, UNITS, TrackRnn
from tubelet.models.table import running_sum
from tubelet.models.wiring import wire

STATE = ("past", "memory", "ids", "last_id")
AXES = {"rows": Axis(4, 4, 32), "candidates": Axis(1, TEST_CANDIDATES, TEST_CANDIDATES)}
AXES["detections"] = AXES["rows"]


class Search(nn.Module):
    pattern: Tensor

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.register_buffer("pattern", track_rnn.search_pattern(), persistent=False)

    def forward(self, past: Tensor, last_id: Tensor, pixels: Tensor) -> tuple[Tensor, ...]:
        """past: (B, N, HISTORY, 4) corners, pixels. Returns priors, candidates, keyframe, extent."""
        extent, prior = extent_of(pixels, last_id.float()), track_rnn.motion_prior(past)
        candidates = track_rnn.search(prior, self.pattern, extent[:, None, None], self.stride)
        return prior, candidates, (last_id == 0).long(), extent


class Describe(nn.Module):
    def __init__(self, pool: nn.Module, tail: nn.Module) -> None:
        super().__init__()
        self.pool, self.tail = pool, Tail(tail)

    def forward(self, features: Tensor, candidates: Tensor) -> tuple[Tensor]:
        """From boxes (B, N, K, 4) to their features (B, N, K, F)."""
        (described,) = self.tail(*self.pool(features, candidates.flatten(1, 2)))
        return (described.unflatten(1, candidates.shape[1:3]),)


class Choose(nn.Module):
    def __init__(self, network: TrackRnn) -> None:
        super().__init__()
        self.compare = network.compare
        self.parts = nn.ModuleList([network.gru, network.read])

    def forward(
        self,
        looks: Tensor,
        candidates: Tensor,
        prior: Tensor,
        past: Tensor,
        memory: Tensor,
        ids: Tensor,
        extent: Tensor,
    ) -> tuple[Tensor, ...]:
        """Returns the next past and memory, and the objects (B, N, 1, 7). B is 1."""
        scores, states = self.compare(looks[0], memory[0])
        past, visible, memory = track_rnn.choose(candidates[0], scores, states, prior[0], past[0], memory[0])
        shown = (visible & (ids > 0)).float()
        return past[None], memory[None], _objects(past[None, :, -1], scores.amax(1)[None], shown, extent)


class Accept(nn.Module):
    def forward(self, det_boxes: Tensor, det_scores: Tensor) -> tuple[Tensor, ...]:
        return det_boxes.clamp(0, 1), (det_scores > 0).sum(1, keepdim=True)


class Place(nn.Module):
    def forward(self, det_boxes: Tensor, extent: Tensor) -> tuple[Tensor]:
        """Each given box, in pixels, as its object's one candidate."""
        return ((det_boxes * torch.cat([extent, extent], -1)[:, None])[:, :, None],)


class Start(Choose):
    def forward(  # type: ignore[override]
        self, looks: Tensor, candidates: Tensor, det_scores: Tensor, extent: Tensor
    ) -> tuple[Tensor, ...]:
        """Returns the tensors of STATE, and the objects."""
        given, boxes = (det_scores > 0).float(), candidates[:, :, 0]
        memory = self.compare(looks[0], looks.new_zeros(looks.shape[1], UNITS))[1][None, :, 0]
        ids, past = (running_sum(given) * given).long(), torch.stack([boxes] * HISTORY, 2)
        objects = _objects(boxes, det_scores, 2 * given, extent)
        return past, memory, ids, ids.amax(1, keepdim=True), objects


def _objects(boxes: Tensor, scores: Tensor, shown: Tensor, extent: Tensor) -> Tensor:
    boxes = inside(boxes, extent[:, None]) / torch.cat([extent, extent], -1)[:, None].clamp(min=1)
    return torch.cat([boxes, torch.stack([scores, torch.zeros_like(scores), shown], -1)], -1)[:, :, None]


def modules(networks: PaperNetworks, pool: nn.Module) -> dict[str, nn.Module]:
    network = networks.track_rnn
    return {
        "search": Search(networks.settings.stride),
        "describe": Describe(pool, network.backbone.tail),
        "choose": Choose(network),
        "accept": Accept(),
        "place": Place(),
        "start": Start(network),
    }


def programs(frame_steps: dict[str, tuple[Step, ...]]) -> dict[str, Program]:
    """frame_steps: for each pixel format, from "image" to "pixels" and "features"."""
    describe = wire("describe", Describe, ["looks"])
    follow = (
        wire("search", Search, ["prior", "candidates", "keyframe", "extent"]),
        describe,
        wire("choose", Choose, ["past", "memory", "objects"]),
    )
    start = wire("place", Place, ["candidates"]), describe, wire("start", Start, [*STATE, "objects"])
    given = Program(
        (wire("accept", Accept, ["det_boxes", "count"]),), ("det_boxes", "det_scores"), ("count",)
    )
    kept = "past", "memory", "features", "extent"
    return {
        **{
            f"live.{f}": Program(first + follow, kept, ("keyframe", "objects"))
            for f, first in frame_steps.items()
        },
        "select": given,
        "accept": given,
        "associate.live": Program(start, ("past", "memory", "last_id"), ("ids", "objects")),
    }


def shapes(features: int) -> dict[str, tuple[int | str, ...]]:
    return {
        "past": ("rows", HISTORY, 4),
        "memory": ("rows", UNITS),
        "prior": ("rows", 4),
        "candidates": ("rows", "candidates", 4),
        "looks": ("rows", "candidates", features),
        "start.det_scores": ("rows",),
    }
