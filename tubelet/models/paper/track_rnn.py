"""Track-RNN as published: Fang, section 3."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres, corners, iou, move, sides
from tubelet.models.fast.follower import HISTORY, VISIBLE
from tubelet.models.fast.track_rnn import CandidateGru
from tubelet.models.paper.backbones import Backbone
from tubelet.models.paper.rpn import inside
from tubelet.models.table import take

UNITS = 128
TRAINING_CANDIDATES, TEST_CANDIDATES = 512, 256
SEARCH_SPREAD = (0.06, 0.06, 0.005, 0.005)  # the deviations of the candidates' movements from the prior
LEAST_CELLS = 6  # a smaller box is shifted as far as one of this side, or no candidate would leave its cells


class TrackRnn(nn.Module):
    """The appearance comparison network. It reads the detector's feature map, with a tail of its own."""

    def __init__(self, detector: Backbone) -> None:
        super().__init__()
        self.backbone = copy.deepcopy(detector)
        del self.backbone.trunk
        self.gru, self.read = CandidateGru(detector.features, UNITS), nn.Linear(UNITS, 1)

    def start(self, pooled: Tensor) -> Tensor:
        """The first states (N, UNITS), from the objects' pooled boxes (N, grid, grid, C)."""
        return self(pooled[:, None], pooled.new_zeros(len(pooled), UNITS))[1][:, 0]

    def forward(self, pooled: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """pooled: (N, K, grid, grid, C), the candidates; state: (N, UNITS). Returns what `compare` does."""
        return self.compare(self.backbone.read(pooled), state)

    def compare(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From the candidates' features (N, K, F) to their predicted IoU (N, K) and next states."""
        states = self.gru(features[None], state[None])[0].float()
        return self.read(states)[..., 0].float().sigmoid(), states


def remember(scores: Tensor, states: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Figures 3 and 4: the best candidate's index (N,), whether it is visible (N,), and the next state."""
    best, index = scores.max(1)
    visible = best > VISIBLE
    return index, visible, torch.where(visible[:, None], take(states, index), state)


def motion_prior(past: Tensor) -> Tensor:
    """Section 3.2: the next boxes (..., 4), at the mean velocity of the last ten (..., HISTORY, 4).

    The first box stands for any before it, so one noisy step cannot set the speed.
    """
    first, last = past[..., 0, :], past[..., -1, :]
    ahead = last + (last - first) / (HISTORY - 1)
    return corners(centres(ahead), sides(ahead).clamp(min=2))


def search_pattern() -> Tensor:
    """The movements (TEST_CANDIDATES, 4) from a prior to its candidates: an even sample of a Gaussian.

    Boxes that round to the same cells tie, and the first wins. So the nearest come first.
    """
    points = torch.quasirandom.SobolEngine(4).draw(TEST_CANDIDATES + 1)[1:]
    movements = torch.special.ndtri(points) * torch.tensor(SEARCH_SPREAD)
    return movements[movements.norm(dim=-1).argsort(stable=True)]


def search(prior: Tensor, pattern: Tensor, extent: Tensor, stride: int) -> Tensor:
    """The candidates (..., K, 4) of priors (..., 4), inside `extent`: width and height."""
    gain = (LEAST_CELLS * stride / sides(prior)).clamp(min=1)
    movements = pattern * torch.cat([gain, torch.ones_like(gain)], -1)[..., None, :]
    return inside(move(prior[..., None, :], movements), extent)


def choose(
    candidates: Tensor, scores: Tensor, states: Tensor, prior: Tensor, past: Tensor, state: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The next `past`, which ends in the best candidate or else the prior; which are visible; the state."""
    index, visible, state = remember(scores, states, state)
    boxes = torch.where(visible[:, None], take(candidates, index), prior)
    return torch.cat([past[:, 1:], boxes[:, None]], 1), visible, state


def around(boxes: Tensor, pool: Tensor, count: int) -> Tensor:
    """The `count` proposals of pool (M, 4) that are nearest to each of boxes (N, 4): (N, count or M, 4)."""
    boxes = boxes[:, None]
    distance = ((centres(pool) - centres(boxes)) / sides(boxes)).norm(dim=-1)
    return pool[(iou(boxes, pool) - 0.1 * distance).topk(min(count, len(pool))).indices]


class Tracker:
    """Section 3.4, for objects that start on the same frame."""

    def __init__(
        self,
        network: TrackRnn,
        feature_map: Tensor,
        boxes: Tensor,
        extent: Tensor | None = None,
        pooling: Callable[..., Tensor] | None = None,
    ) -> None:
        """feature_map: (C, H, W); boxes: (N, 4) corners, pixels.

        extent: the frame's width and height, if not the map's; pooling: in place of `Backbone.pool`.
        """
        covered = boxes.new_tensor(feature_map.shape[:0:-1]) * network.backbone.stride
        self._extent = covered if extent is None else extent
        self._network, self._pool = network, pooling or network.backbone.pool
        self._past = boxes[:, None].expand(-1, HISTORY, -1)
        self._pattern = search_pattern().to(boxes.device)
        self._state = network.start(self._pool([feature_map], boxes[None])[0])

    def step(self, feature_map: Tensor, pool: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """pool: (M, 4), the next frame's proposals, if any. Returns boxes (N, 4) and which are seen (N,)."""
        prior, stride = motion_prior(self._past), self._network.backbone.stride
        if pool is None or not len(pool):
            candidates = search(prior, self._pattern, self._extent, stride)
        else:
            candidates = around(prior, pool, TEST_CANDIDATES)
        # Most candidates share their cells with another, and so their features.
        cells, rows = _distinct((candidates / stride + 0.5).floor())
        features = self._network.backbone.read(self._pool([feature_map], cells[None] * stride))[0]
        scores, states = self._network.compare(features[rows], self._state)
        self._past, visible, self._state = choose(candidates, scores, states, prior, self._past, self._state)
        return self._past[:, -1], visible


def _distinct(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The different ones (M, 4) among whole-numbered boxes (..., 4), and each box's row of them (...)."""
    keys = (boxes.long() * 4096 ** torch.arange(4, device=boxes.device)).sum(-1)
    different, rows = keys.unique(return_inverse=True)
    return boxes.new_zeros(len(different), 4).index_put((rows,), boxes), rows
