"""Real moving objects, cut out of fixed cameras' footage, to be set in other scenes and made to cross."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from tubelet.models.boxes import centres, corners, iou, sides
from tubelet.training.dataset import Dataset
from tubelet.training.rng import Rng
from tubelet.training.sprites import SIDE, crop

MARGIN = 1.3  # a cut-out's side over its box's
SHORTEST = 12  # frames
CHANGED = 18  # grey levels from the background
SMALLEST = 50  # pixels high


@dataclass(frozen=True)
class Cutouts:
    pictures: Tensor  # (M, 4, SIDE, SIDE) uint8 RGBA, each run's frames in order
    sides: Tensor  # (M, 2) of the box, over the run's mean height
    first: Tensor  # (R,) each run's first picture
    length: Tensor  # (R,)
    frame_rate: Tensor  # (R,)
    weight: Tensor  # (R,)

    def cast(self, rng: Rng, count: int, frames: int) -> tuple[Tensor, Tensor]:
        """RGBA pictures (count, frames, 4, SIDE, SIDE) from 0 to 1, and box sides (count, frames, 2)."""
        run = rng.pick(self.weight, count)
        last = self.length[run, None] - 1
        step = 1 + (rng.uniform(0, 1, count, 1) * self.frame_rate[run, None] / 9).long()
        time = (rng.uniform(0, 2, count, 1) * last).long() + step * torch.arange(frames, device=rng.device)
        rows = self.first[run, None] + (time % (2 * last) - last).abs()  # to and fro
        pictures = self.pictures[rows] / 255
        return torch.where(rng.flag(0.5, count, 1, 1, 1, 1), pictures.flip(-1), pictures), self.sides[rows]


def cut_out(dataset: Dataset) -> Cutouts | None:
    """Every stretch in which a labelled object stands clear of the others and of a steady background."""
    runs = []
    for first, length, rate in zip(
        dataset.first.tolist(), dataset.length.tolist(), dataset.frame_rate.tolist(), strict=True
    ):
        images, boxes, ids = (
            each[first : first + length] for each in (dataset.images, dataset.boxes, dataset.ids)
        )
        if length < SHORTEST:
            continue
        sample = images[:: max(1, length // 31)].float()
        background = sample.median(0).values
        if (sample - background).abs().mean() > CHANGED:  # the camera moves
            continue
        clear = (iou(boxes[:, :, None], boxes[:, None]).sum(-1) < 1.04) & (sides(boxes)[..., 1] > SMALLEST)
        for track in ids[ids >= 0].unique().tolist():
            frames, slots = (clear & (ids == track)).nonzero().unbind(1)
            if len(frames) >= SHORTEST:
                pictures = torch.cat(
                    [
                        _matte(images[f], background, b)
                        for f, b in zip(frames.split(32), boxes[frames, slots].split(32), strict=True)
                    ]
                )
                runs += [(*run, rate) for run in _stretches(pictures, sides(boxes[frames, slots]), frames)]
    if not runs:
        return None
    all_pictures, all_sides, heights, rates = zip(*runs, strict=True)
    lengths = dataset.length.new_tensor([len(each) for each in all_sides])
    weight = lengths.sqrt() * torch.stack(heights)
    return Cutouts(
        torch.cat(all_pictures),
        torch.cat(all_sides),
        lengths.cumsum(0) - lengths,
        lengths,
        weight.new_tensor(rates),
        weight,
    )


def _matte(images: Tensor, background: Tensor, boxes: Tensor) -> Tensor:
    around = corners(centres(boxes), MARGIN * sides(boxes))
    pictures = crop(images.float(), around)
    change = (pictures - crop(background.expand(len(boxes), -1, -1, -1), around)).abs().amax(1, keepdim=True)
    share = functional.avg_pool2d((change > CHANGED + 4).float(), 7, 1, 3)
    edge = (torch.linspace(-MARGIN, MARGIN, SIDE, device=boxes.device).abs() < 1.1).float()
    alpha = (5 * share - 2).clamp(0, 1) * edge * edge[:, None]
    return torch.cat([pictures, 255 * alpha], 1).byte()


def _stretches(pictures: Tensor, side: Tensor, frames: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Runs of consecutive frames whose mattes look like one whole figure."""
    filled = pictures[:, 3].float().mean((1, 2)) / 255 * MARGIN**2
    good = ((filled > 0.33) & (filled < 0.85)).nonzero()[:, 0]
    breaks = (frames[good].diff() > 1).nonzero()[:, 0] + 1
    runs = [rows for rows in good.tensor_split(breaks.cpu()) if len(rows) >= SHORTEST]
    return [(pictures[rows], side[rows] / side[rows, 1].mean(), side[rows, 1].mean()) for rows in runs]
