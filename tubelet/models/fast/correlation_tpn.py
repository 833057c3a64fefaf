"""The `fast` preset's TPN: it finds a box's templates again, first widely and then closely."""

import torch
from torch import Tensor, nn

from tubelet.models.boxes import encode, sides
from tubelet.models.fast.follower import CUES

MOVEMENT_STD = 0.1  # Kang et al., Eq. 4. Training flips and reverses clips, so the mean is zero


def grid_points(count: int, spacing: float) -> Tensor:
    """The (x, y) of a square grid about zero, row by row: (count * count, 2)."""
    line = (torch.arange(count) - (count - 1) / 2) * spacing
    return torch.cartesian_prod(line, line).flip(-1)


def _offsets(a: Tensor, b: Tensor) -> Tensor:
    """The larger of the distances along x and y, between each point of a and each of b."""
    return (a[:, None] - b).abs().amax(-1)


class WideSearch(nn.Module):
    """Slides the whole template, at half its resolution, over the surroundings of the prior."""

    shifts: Tensor
    halve: Tensor
    slide: Tensor

    def __init__(self, cells: int, grid: int, channels: int) -> None:
        super().__init__()
        half, self.spacing = cells // 2, 2 / cells
        coarse, search = grid_points(half, self.spacing), grid_points(grid, self.spacing)
        shifts = grid_points(grid - half + 1, self.spacing)
        halve = (_offsets(coarse, grid_points(cells, 1 / cells)) < 1 / cells) / 4
        slide = _offsets((search - coarse[:, None]).flatten(0, 1), shifts) < 1e-3
        self.register_buffer("shifts", shifts, persistent=False)
        self.register_buffer("halve", halve, persistent=False)
        self.register_buffer("slide", slide / (half * channels**0.5), persistent=False)
        self.query = nn.Linear(2 * channels, channels)
        self.gain = nn.Parameter(torch.ones(half * half, channels))
        self.weigh = nn.Sequential(nn.Linear(len(shifts) + CUES, 64), nn.ReLU(), nn.Linear(64, len(shifts)))
        self.bias = nn.Parameter(-3 * shifts.norm(dim=-1))
        with torch.no_grad():
            self.query.weight.copy_(torch.eye(channels).repeat(1, 2) / 2)

    def forward(self, prior: Tensor, search: Tensor, templates: Tensor, cues: Tensor) -> tuple[Tensor, ...]:
        """prior: (B, N, 1, 4); search: (B, N, 1, grid * grid, C).

        Returns the shifted box as (B, N, 1, 4) and as (B, N, 4), and a logit for each shift (B, N, shifts).
        """
        query = self.query(torch.cat((self.halve @ templates).unbind(2), -1)) * self.gain
        response = (query @ search[:, :, 0].transpose(-1, -2)).flatten(2) @ self.slide
        logits = response + self.bias + self.weigh(torch.cat([4 * response.softmax(-1), cues], -1))
        # Averaging near the peak alone keeps a look-alike from pulling the box half way to itself.
        away = (self.shifts[logits.argmax(-1)][:, :, None] - self.shifts).abs().amax(-1)
        shift = torch.where(away < 1.5 * self.spacing, logits, -1e4).softmax(-1) @ self.shifts
        shift = shift.detach() * sides(prior[:, :, 0])
        found = prior[:, :, 0] + torch.cat([shift, shift], -1)
        return found[:, :, None], found, logits


class CloseSearch(nn.Module):
    """Matches each template cell by soft arg-max, then fits a shift and a scale for each axis."""

    points: Tensor
    moments: Tensor

    def __init__(self, cells: int, grid: int, channels: int, width: int) -> None:
        super().__init__()
        points, search = grid_points(cells, 1 / cells).repeat(2, 1), grid_points(grid, 1 / cells)
        self.register_buffer("points", points, persistent=False)
        self.register_buffer("moments", torch.cat([search, search**2], -1), persistent=False)
        self.cells, count = cells, len(points)
        self.query, self.looks = nn.Linear(channels, channels), nn.Linear(channels, 3)
        self.outline = nn.Linear(channels, 2)
        self.nearness = nn.Parameter(-0.4 * ((points[:, None] - search) * cells).square().sum(-1))
        self.cell = nn.Sequential(nn.Linear(8, 16), nn.ReLU())
        self.whole = nn.Sequential(
            nn.Linear(8 * count + 2 * grid * grid + CUES + 4, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
        )
        self.sizes = [16, count, 4, 4]
        self.read = nn.Linear(width, sum(self.sizes))
        self.centrality = nn.Parameter(-4 * points.square().sum(-1))
        with torch.no_grad():
            self.query.weight.copy_(torch.eye(channels) / channels**0.5)
            self.read.weight.mul_(0.1)

    def forward(
        self, found: Tensor, prior: Tensor, search: Tensor, templates: Tensor, cues: Tensor
    ) -> tuple[Tensor, ...]:
        """found: (B, N, 4), the box that `search` (B, N, 1, grid * grid, C) was pooled around.

        Returns two normalised movements from it (B, N, 2, 4), to the fitted box and back to the prior,
        and the head's summary of the match (B, N, width).
        """
        search, template = search[:, :, 0], templates.flatten(2, 3)
        logits = self.query(template) @ search.transpose(-1, -2) + self.nearness
        mean, square = (logits.softmax(-1) @ self.moments).split(2, -1)
        flow, spread = mean - self.points, square - mean * mean
        peak = logits.amax(-1, keepdim=True)
        evidence = torch.cat(
            [self.cells * flow, self.cells**2 * spread, 0.1 * peak, self.looks(template)], -1
        )
        back = encode(found, prior[:, :, 0])
        summary = self.whole(
            torch.cat([evidence.flatten(2), self.outline(search).flatten(2), cues, back], -1)
        )
        taste, favour, trust, extra = self.read(summary).split(self.sizes, -1)
        weights = ((self.cell(evidence) @ taste[..., None])[..., 0] + favour + self.centrality).softmax(-1)
        fitted = self._fit(weights, flow) * (1 + trust) / MOVEMENT_STD + extra
        return torch.stack([fitted, back / MOVEMENT_STD], 2), summary

    def _fit(self, weights: Tensor, flow: Tensor) -> Tensor:
        """Weighted ridge regression of flow (B, N, cells, 2) on position: (shift x, y, growth x, y)."""
        terms = weights[:, :, None] @ torch.cat([flow, flow * self.points], -1)
        mean_flow, product = terms[:, :, 0].split(2, -1)
        mean_point, square = (weights @ torch.cat([self.points, self.points**2], -1)).split(2, -1)
        growth = (product - mean_flow * mean_point) / (square - mean_point * mean_point + 0.01)
        return torch.cat([mean_flow - growth * mean_point, growth], -1)
