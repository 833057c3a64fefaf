"""The camera's motion from one step to the next: (B, 3), a shift in pixels and a zoom about the centre."""

import math

import torch
from torch import Tensor

from tubelet.models.fast.columns import in_view, read_life
from tubelet.models.fast.thumbnail import CELL, Cells
from tubelet.models.wiring import NamedStage

STILL_BONUS = 2.5  # a lorry may fill most of a fixed camera's view, so no motion is preferred
REFINEMENTS = 3
LEAST_AGREEMENT = 0.25  # the correlation below which the estimate is taken for chance


def moved(boxes: Tensor, camera: Tensor, centre: Tensor, backwards: bool = False) -> Tensor:
    """Where the camera's motion alone takes boxes (B, N, 4); centre: (4,), the frame's, twice."""
    shift, zoom = torch.cat([camera[:, :2]] * 2, -1)[:, None], 1 + camera[:, None, 2:]
    return (boxes - centre - shift) / zoom + centre if backwards else (boxes - centre) * zoom + centre + shift


class CameraMotion(NamedStage):
    """Correlates the background's texture at every shift, then refines the best by Lucas-Kanade."""

    outputs = ("camera",)
    down: Tensor
    across: Tensor
    shifts: Tensor
    nearby: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.cells, shifts = Cells(height, width), []
        for name, size in (("down", height // CELL), ("across", width // CELL)):
            places = torch.arange(size, dtype=torch.float64)
            angles = places[:, None] * places * (2 * math.pi / size)
            self.register_buffer(name, torch.stack([angles.cos(), angles.sin()]).float(), False)
            shifts.append((((places + size // 2) % size - size // 2) * CELL).float())
        self.register_buffer("shifts", torch.cartesian_prod(*shifts).flip(-1), False)
        self.register_buffer("nearby", (self.shifts.abs().amax(-1) <= CELL).float(), False)

    def forward(
        self, thumbnail: Tensor, reference: Tensor, boxes: Tensor, life: Tensor
    ) -> tuple[Tensor, ...]:
        background = self.cells.outside(boxes, in_view(read_life(life)), CELL)
        before, now = reference[:, 3], thumbnail[:, 3:]
        correlation = self._correlation(before * background, now[:, 0])
        (best, place), still = correlation.max(1), correlation[:, 0]
        peaked = (correlation * self.nearby).amax(1) <= still
        shift = self.shifts[place] * ~(peaked & (STILL_BONUS * still >= best))[:, None]
        camera = torch.cat([shift, torch.zeros_like(shift[:, :1])], 1)

        padded = torch.nn.functional.pad(before, (1, 1, 1, 1))
        along_x = (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]) / (2 * CELL)
        along_y = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]) / (2 * CELL)
        x, y = (self.cells.points / self.cells.middle[0]).unbind(-1)
        slopes = torch.stack([along_x, along_y, along_x * x + along_y * y], 1).flatten(2)
        for _ in range(REFINEMENTS):
            after, inside = self.cells.sample(now, camera[:, :2], camera[:, 2:] / self.cells.middle[0])
            error, weights = (before - after[:, 0]).flatten(1), (background * inside).flatten(1)
            weighted = slopes * (weights / (1 + 6 * error * error))[:, None]
            camera = camera + _solve(weighted @ slopes.transpose(1, 2), (weighted @ error[..., None])[..., 0])

        a, b = before.flatten(1), after.flatten(1)
        both, first, second = ((weights * each).sum(1, keepdim=True) for each in (a * b, a * a, b * b))
        agreement = both / ((first * second).sqrt() + 50)
        # A fixed camera's noise must not add up to a drift.
        real = (agreement > LEAST_AGREEMENT) & (camera.abs().amax(1, keepdim=True) > 0.2)
        zoom = (camera[:, 2:] / self.cells.middle[0]).clamp(-0.2, 0.2)
        return self.named(camera=torch.cat([camera[:, :2], zoom], 1) * real)

    def _correlation(self, before: Tensor, now: Tensor) -> Tensor:
        """(B, rows * columns), by the discrete Fourier transform as matrix products."""
        (cos, sin), pair = self.across.unbind(), torch.stack([before, now], 1)
        real, imaginary = self._down(pair @ cos, pair @ sin)
        (a, c), (b, d) = real.unbind(1), imaginary.unbind(1)
        real, imaginary = self._down(a * c + b * d, b * c - a * d)
        return (real @ cos - imaginary @ sin).flatten(1)

    def _down(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = self.down.unbind()
        return cos @ real - sin @ imaginary, sin @ real + cos @ imaginary


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """Symmetric (B, 3, 3) and (B, 3), by cofactors. With little texture the ridge gives no motion."""
    matrix = matrix + 0.1 * torch.eye(3, device=matrix.device)
    tiled = matrix.repeat(1, 2, 2)
    cofactors = tiled[:, 1:4, 1:4] * tiled[:, 2:5, 2:5] - tiled[:, 1:4, 2:5] * tiled[:, 2:5, 1:4]
    determinant = (matrix[:, 0] * cofactors[:, 0]).sum(1, keepdim=True).clamp(min=1e-4)
    return ((cofactors @ vector[..., None])[..., 0] / determinant).clamp(-CELL, CELL)
