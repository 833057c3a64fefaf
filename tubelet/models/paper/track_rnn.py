"""Track-RNN as published: Fang, section 3."""

import copy

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres, corners, iou, sides
from tubelet.models.fast.follower import HISTORY, VISIBLE
from tubelet.models.fast.track_rnn import CandidateGru
from tubelet.models.paper.backbones import Backbone

UNITS = 128
TRAINING_CANDIDATES, TEST_CANDIDATES = 512, 256


class TrackRnn(nn.Module):
    """The appearance comparison network. It reads the detector's feature map, with a tail of its own."""

    def __init__(self, detector: Backbone) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(detector)
        del self.backbone.trunk
        self.gru, self.read = CandidateGru(detector.features, UNITS), nn.Linear(UNITS, 1)

    def start(self, feature_map: Tensor, boxes: Tensor) -> Tensor:
        """The first states (N, UNITS) of the objects at boxes (N, 4), on a map (C, H, W)."""
        return self(feature_map, boxes[:, None], boxes.new_zeros(len(boxes), UNITS))[1][:, 0]

    def forward(self, feature_map: Tensor, candidates: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """candidates: (N, K, 4); state: (N, UNITS). Returns their predicted IoU (N, K) and next states."""
        features = self.backbone.describe(feature_map[None], candidates.flatten(0, 1)[None])
        states = self.gru(features.unflatten(1, candidates.shape[:2]), state[None])[0].float()
        return self.read(states)[..., 0].float().sigmoid(), states


def remember(scores: Tensor, states: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Figures 3 and 4: the best candidate's index (N,), whether it is visible (N,), and the next state."""
    best, index = scores.max(1)
    visible = best > VISIBLE
    chosen = states.take_along_dim(index[:, None, None], 1)[:, 0]
    return index, visible, torch.where(visible[:, None], chosen, state)


def motion_prior(past: Tensor) -> Tensor:
    """Section 3.2: from the boxes so far (N, T, 4), the next (N, 4) at the mean velocity of the last ten."""
    recent = past[:, -HISTORY:]
    ahead = recent[:, -1] + (recent[:, -1] - recent[:, 0]) / max(recent.shape[1] - 1, 1)
    return corners(centres(ahead), sides(ahead).clamp(min=2))


def around(boxes: Tensor, pool: Tensor, count: int) -> Tensor:
    """The `count` proposals of pool (M, 4) that are nearest to each of boxes (N, 4): (N, count or M, 4)."""
    boxes = boxes[:, None]
    distance = ((centres(pool) - centres(boxes)) / sides(boxes)).norm(dim=-1)
    return pool[(iou(boxes, pool) - 0.1 * distance).topk(min(count, len(pool))).indices]


class Tracker:
    """Section 3.4, for objects that start on the same frame."""

    def __init__(self, network: TrackRnn, feature_map: Tensor, boxes: Tensor) -> None:
        self._network, self._past = network, boxes[:, None]
        self._state = network.start(feature_map, boxes)

    def step(self, feature_map: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
        """pool: (M, 4), the next frame's proposals. Returns the boxes (N, 4) and which are visible (N,)."""
        prior = motion_prior(self._past)
        candidates = around(prior, pool, TEST_CANDIDATES) if len(pool) else prior[:, None]
        scores, states = self._network(feature_map, candidates, self._state)
        index, visible, self._state = remember(scores, states, self._state)
        chosen = candidates.take_along_dim(index[:, None, None], 1)[:, 0]
        boxes = torch.where(visible[:, None], chosen, prior)
        self._past = torch.cat([self._past, boxes[:, None]], 1)[:, -HISTORY:]
        return boxes, visible
