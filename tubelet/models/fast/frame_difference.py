"""The motion check: what has changed since the last step, beyond the camera's motion, noise and light."""

import torch
from torch import Tensor

from tubelet.models.fast.thumbnail import CELL, Blur, Cells
from tubelet.models.wiring import NamedStage

FAINTEST = 0.008  # the least change of a cell that counts, on a scale from 0 to 1
NOISE_TIMES = 3.5  # and how many times the picture's mean change is added to that
CUT_SHARE = 0.12  # after a cut, under this share of the texture is still in place
WIDESPREAD = 0.25  # and over this share of the picture has changed
SCENE_SECONDS = 4.0  # for which the scene before a suspected cut is remembered
SCENE = 2  # the columns of `suspicion`: the usual share in place, and the time left to remember


class FrameDifference(NamedStage):
    outputs = ("motion_map", "cut", "restored", "reference", "scene", "suspicion")

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.cells, self.wide = Cells(height, width), Blur(height // CELL, width // CELL, 3.0)

    def forward(
        self,
        thumbnail: Tensor,
        reference: Tensor,
        scene: Tensor,
        suspicion: Tensor,
        camera: Tensor,
        elapsed: Tensor,
    ) -> tuple[Tensor, ...]:
        """scene: (B, rows, columns), the texture before a suspected cut.

        Gives 1 for each cell that moves; `cut` (B, 1), 1 where one is suspected; and `restored` (B, 1),
        1 where the scene from before it is back.
        """
        zoom = 1 + camera[:, 2:]
        before, inside = self.cells.sample(reference, -camera[:, :2] / zoom, 1 / zoom - 1)
        old, new = (each[:, :3] - each[:, :3].mean((2, 3), keepdim=True) for each in (before, thumbnail))
        power = [each.square().mean((2, 3), keepdim=True) + 1e-3 for each in (new, old)]
        change = new - old * (power[0] / power[1]).sqrt()
        widespread = ((thumbnail - before)[:, :3].abs().mean(1) > 0.015).float().mean((1, 2))[:, None]
        # Light changes smoothly across the picture, and a shaking camera changes its edges.
        change = (change - self.wide(change)).abs().mean(1)
        grey = old.mean(1)
        noise = change.clamp(max=0.03).mean((1, 2), keepdim=True)
        moving = change > FAINTEST + NOISE_TIMES * noise + 0.1 * (grey - self.wide(grey)).abs()

        usual, remembered = suspicion.split(1, -1)
        texture = thumbnail[:, 3:]
        share, back = self._in_place(torch.stack([before[:, 3], scene], 1), texture).split(1, -1)
        cut = (share < CUT_SHARE) & (share < 0.4 * usual) & (widespread > WIDESPREAD)
        restored = (remembered > 0) & (back > 2 * CUT_SHARE)
        first = (reference[:, 3].abs().amax((1, 2))[:, None] == 0).float()
        usual = torch.maximum(0.5 * (usual + share), 0.5 * first)
        new_scene = (remembered <= 0)[..., None]
        remembered = torch.where(
            cut & ~restored, SCENE_SECONDS, (remembered - elapsed).clamp(min=0) * ~restored
        )
        return self.named(
            motion_map=moving * inside,
            cut=(cut & ~restored).float(),
            restored=restored.float(),
            reference=thumbnail.clone(),
            scene=torch.where(new_scene, reference[:, 3], scene),
            suspicion=torch.cat([usual, remembered], -1),
        )

    def _in_place(self, earlier: Tensor, texture: Tensor) -> Tensor:
        """For each of `earlier` (B, K, rows, columns), the share of its texture that `texture` has too."""
        both, first, second = (self.wide(each) for each in (earlier * texture, earlier**2, texture**2))
        same = (both * both > 0.45 * first * second + 1e-3).float()
        weights = first.clamp(max=0.5)
        return ((same * weights).sum((2, 3)) + 10) / (weights.sum((2, 3)) + 10)
