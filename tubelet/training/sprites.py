"""Generated objects: pieces of real pictures that bend, turn and change."""

import torch
from torch import Tensor
from torch.nn import functional

from tubelet.models.boxes import centres, corners, sides
from tubelet.training.dataset import HEIGHT, WIDTH, Dataset
from tubelet.training.rng import Rng

SIDE = 112


def _field(values: Tensor) -> Tensor:
    return functional.interpolate(values, (SIDE, SIDE), mode="bilinear", align_corners=True)


def _plane(device: torch.device) -> Tensor:
    """(2, SIDE, SIDE): x and y from -1 to 1."""
    line = (torch.arange(SIDE, device=device) + 0.5) * (2 / SIDE) - 1
    return torch.stack(torch.meshgrid(line, line, indexing="xy"))


def cut_textures(dataset: Dataset, rng: Rng, count: int) -> Tensor:
    """Labelled objects, stretched to (count, 3, SIDE, SIDE), from 0 to 1."""
    sequence = rng.pick(dataset.weight.sqrt(), count)
    frame = dataset.first[sequence] + (rng.uniform(0, 0.999, count) * dataset.length[sequence]).long()
    slot = rng.pick((dataset.ids[frame] >= 0) * sides(dataset.boxes[frame]).amin(-1), 1)[:, 0]
    box = dataset.boxes[frame, slot]
    half = sides(box).clamp(min=16) * rng.uniform(0.3, 0.7, count, 1)
    return crop(dataset.images[frame].float(), corners(centres(box), 2 * half)) / 255


def crop(pictures: Tensor, boxes: Tensor) -> Tensor:
    """One box (N, 4) of each stored picture (N, 3, HEIGHT, WIDTH), stretched to (N, 3, SIDE, SIDE)."""
    x, y = (
        centres(boxes)[..., None, None] + sides(boxes)[..., None, None] / 2 * _plane(boxes.device)
    ).unbind(1)
    grid = torch.stack([2 * x / WIDTH - 1, 2 * y / HEIGHT - 1], -1)
    return functional.grid_sample(pictures, grid, padding_mode="reflection", align_corners=False)


def animate(textures: Tensor, rng: Rng, frames: int) -> tuple[Tensor, Tensor]:
    """Gives each texture a shape and a life.

    Returns RGBA pictures (count, frames, 4, SIDE, SIDE) and their boxes (count, frames, 4), from 0 to 1.
    """
    count, plane = len(textures), _plane(rng.device)
    squareness = rng.scale(1.5, 6, count, 1, 1, 1)
    radius = (plane.abs() ** squareness).sum(1, keepdim=True) ** (1 / squareness)
    bumps = _field(rng.normal(count, 1, 5, 5)) + 0.5 * _field(rng.normal(count, 1, 11, 11))
    inside = (0.6 - radius + bumps * rng.uniform(0, 0.25, count, 1, 1, 1)).minimum(0.8 - radius)
    still = torch.cat([textures, textures.roll(1, 0), (inside * 30 + 0.5).clamp(0, 1)], 1)

    bend = (rng.wander(count, frames, 2, 5, 5) * 0.2).tanh() * rng.scale(0.01, 0.25, count, 1, 1, 1, 1)
    turn = (rng.wander(count, frames, 1, 1) * rng.scale(0.002, 0.08, count, 1, 1, 1))[:, :, None]
    turned = turn.cos() * plane + turn.sin() * torch.stack([-plane[1], plane[0]])
    grid = (turned + _field(bend.flatten(0, 1)).unflatten(0, (count, frames))).permute(0, 1, 3, 4, 2)
    moving = functional.grid_sample(still, grid.flatten(1, 2), align_corners=False)
    first, second, alpha = moving.unflatten(2, (frames, SIDE)).transpose(1, 2).split([3, 3, 1], 2)
    fade = rng.wander(count, frames, 1, 1, 1).abs() * rng.scale(0.002, 0.06, count, 1, 1, 1, 1)

    solid, line = alpha[:, :, 0], plane[0, 0]
    spans = torch.stack([solid.amax(-2), solid.amax(-1)], -2) > 0.5
    low, high = torch.where(spans, line, 1.0).amin(-1), torch.where(spans, line, -1.0).amax(-1)
    boxes = torch.cat([low - 1 / SIDE, high + 1 / SIDE], -1) * 0.5 + 0.5
    return torch.cat([first.lerp(second, fade.clamp(max=0.7)), alpha], 2), boxes
