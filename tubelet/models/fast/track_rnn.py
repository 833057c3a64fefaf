"""Track-RNN's appearance comparison network (Fang, section 3.3) on the shared feature map."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import centres
from tubelet.models.fast.follower import CUES, HISTORY, VISIBLE, Follower, choose
from tubelet.models.table import read_options

LOOKS = 48
# With no detector to renew its first template, an object that turns or nears would soon count as hidden.
# So each new anchor has this share in it.
RENEWAL = 0.3


class CandidateGru(nn.Module):
    """One GRU step for each candidate box, all from their object's one state."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(inputs, 3 * units), nn.Linear(units, 3 * units)
        self.units = units

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        """inputs: (B, N, K, inputs); state: (B, N, units). Returns (B, N, K, units)."""
        state, sizes = state[:, :, None], [2 * self.units, self.units]
        gates, news = self.from_input(inputs).split(sizes, -1)
        state_gates, state_news = self.from_state(state).split(sizes, -1)
        reset, keep = (gates + state_gates).sigmoid().split(self.units, -1)
        news = (news + reset * state_news).tanh()
        return news + keep * (state - news)


class Comparison(nn.Module):
    """Predicts each candidate's IoU with its object, and whether the object can be seen."""

    def __init__(self, cells: int, channels: int, width: int, units: int) -> None:
        super().__init__()
        count = cells * cells
        self.project = nn.Linear(channels, 16)
        self.describe = nn.Linear(16 * count, LOOKS)
        self.start = nn.Linear(LOOKS, units)
        self.expect = nn.Linear(units, LOOKS)
        self.see = nn.Linear(4 * count + LOOKS, 64)
        self.motion = nn.Linear(width + CUES, 2 * 64)
        self.detected = nn.Parameter(torch.zeros(64))
        self.gru = CandidateGru(64 + LOOKS, units)
        self.read = nn.Linear(units + 64, 2)

    def first_memory(self, patches: Tensor) -> Tensor:
        """patches: (B, N, cells, C). Returns (B, N, units)."""
        return self.start(self.describe(self._cells(patches).flatten(-2))).tanh()

    def forward(self, patches: Tensor, templates: Tensor, memory: Tensor, hint: Tensor) -> tuple[Tensor, ...]:
        """patches: (B, N, K, cells, C); hint: what else is known of each candidate, (B, N, K, 64) or (64,).

        Returns logits of IoU and visibility (B, N, K, 2), and each candidate's next memory (B, N, K, units).
        """
        cells, known = self._cells(patches), self._cells(templates)
        in_place = (cells[:, :, :, None] * known[:, :, None]).sum(-1).flatten(3)
        anywhere = (known.flatten(2, 3)[:, :, None] @ cells.transpose(-1, -2)).amax(-1)
        looks = self.describe(cells.flatten(-2))
        expected = looks * self.expect(memory)[:, :, None]
        seen = (self.see(torch.cat([in_place, anywhere, expected], -1)) + hint).relu()
        memories = self.gru(torch.cat([seen, looks], -1), memory)
        return self.read(torch.cat([memories, seen], -1)), memories

    def _cells(self, patches: Tensor) -> Tensor:
        cells = self.project(patches)
        return cells / cells.norm(dim=-1, keepdim=True).clamp(min=1e-3)  # `normalize` exports a costly Expand


class Seed(nn.Module):
    """Starts a follower on each box."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__()
        self.comparison = comparison

    def forward(self, boxes: Tensor, level: Tensor, patches: Tensor) -> tuple[Tensor, ...]:
        """boxes: (B, N, 4); patches: (B, N, 1, cells, C). Returns a `Follower` without its boxes."""
        zero = torch.zeros_like(boxes[..., :1])
        status = torch.cat([level[..., None].float(), zero, zero, zero + 1], -1)
        memory = self.comparison.first_memory(patches[:, :, 0])
        return zero[..., None] * zero.new_ones(HISTORY, 3), status, torch.cat([patches, patches], 2), memory


class Remember(nn.Module):
    """Moves each box to its best candidate. The rest of its state changes only while it is visible."""

    def __init__(self, comparison: Comparison, window: int) -> None:
        super().__init__()
        self.comparison, self.window = comparison, window

    def forward(
        self,
        candidates: Tensor,
        patches: Tensor,
        level: Tensor,
        summary: Tensor,
        cues: Tensor,
        boxes: Tensor,
        history: Tensor,
        status: Tensor,
        templates: Tensor,
        memory: Tensor,
        options: Tensor,
    ) -> tuple[Tensor, ...]:
        """candidates: (B, N, 2, 4), the TPN's box and the prior; patches: (B, N, 2, cells, C).

        Returns the next `Follower`, and the candidates' logits (B, N, 2, 2).
        """
        hint = self.comparison.motion(torch.cat([summary, cues], -1)).unflatten(-1, (2, 64))
        logits, memories = self.comparison(patches, templates, memory, hint)
        first = logits[:, :, 0, 0] >= logits[:, :, 1, 0]
        box, patch, best_memory, best = (
            choose(first, *each.unbind(2)) for each in (candidates.detach(), patches, memories, logits)
        )
        overlap, visibility = best.detach().sigmoid().split(1, -1)
        confidence = overlap * visibility
        visible = confidence > VISIBLE
        _, age, hidden, _ = status.split(1, -1)
        # Neighbouring windows share a frame, so the anchor moves on after window - 1 of them.
        anchored = visible & (age >= self.window - 2)
        age, hidden = torch.where(anchored, 0.0, age + 1), torch.where(visible, 0.0, hidden + 1)
        step = torch.cat([centres(box) - centres(boxes), torch.ones_like(age)], -1)
        origin, anchor = templates.unbind(2)
        renewal = (anchored * read_options(options).following[..., None] * RENEWAL)[..., None]
        follower = Follower(
            box,
            choose(visible[..., 0], torch.cat([history[:, :, 1:], step[:, :, None]], 2), history),
            torch.cat([level[..., None].float(), age, hidden, confidence], -1),
            torch.stack([origin + renewal * (patch - origin), choose(anchored[..., 0], patch, anchor)], 2),
            choose(visible[..., 0], best_memory, memory),
        )
        return (*follower, logits)


class Recognise(nn.Module):
    """Scores detections as candidates for each track, by their looks alone."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__()
        self.comparison = comparison

    def forward(self, patches: Tensor, templates: Tensor, memory: Tensor) -> tuple[Tensor]:
        """patches: (B, N, K, cells, C). Returns the logit that each is the track's object: (B, N, K)."""
        return (self.comparison(patches, templates, memory, self.comparison.detected)[0][..., 0],)
