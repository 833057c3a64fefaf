"""Training clips: real frames or a still under a moving camera, with generated objects passing in front."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tubelet.models.boxes import area, centres, corners, move, sides
from tubelet.models.fast.correlation_tpn import grid_points
from tubelet.models.fast.trunk import MEAN, STD
from tubelet.training.copy_paste import MARGIN, Cutouts, cut_out
from tubelet.training.dataset import HEIGHT, WIDTH, Dataset
from tubelet.training.rng import Rng
from tubelet.training.sprites import SIDE, animate, cut_textures

REAL_ROWS, SPRITES = 8, 5
CROWD_SHARE = 0.45  # of the clips, where the dataset has cutouts to cut out


class Cast(NamedTuple):
    """The sprites of a batch, from back to front."""

    pictures: Tensor  # (B, SPRITES, T, 4, SIDE, SIDE) RGBA
    outlines: Tensor  # (B, T, SPRITES, 4) the object's box in its picture, from 0 to 1
    places: Tensor  # (B, T, SPRITES, 4) the picture's box in the view of the middle frame
    shown: Tensor  # (B, SPRITES)


class Clips(NamedTuple):
    pixels: Tensor  # (B, T, 3, H, W), normalised
    boxes: Tensor  # (B, T, N, 4) corners, pixels: a loose box that moves as its object does
    present: Tensor  # (B, T, N) the object is labelled and in the frame
    visibility: Tensor  # (B, T, N) from 0 to 1
    ids: Tensor  # (B, N); rows may repeat an object with another loose box
    luck: Tensor  # (B, T, N) uniform numbers, for the choices made during a rollout


class ClipGenerator:
    """Makes clips of one frame size from a dataset. Nothing here waits for the device."""

    def __init__(self, dataset: Dataset, height: int, width: int) -> None:
        self.dataset, self.height, self.width = dataset, height, width
        device = dataset.images.device
        self.view = torch.tensor([width, height], dtype=torch.float32, device=device)
        self.stored = torch.tensor([WIDTH, HEIGHT], dtype=torch.float32, device=device)
        self.cutouts, self.level = cut_out(dataset), torch.tensor([1, 0.2], device=device)
        self.points = grid_points(4, 0.2).to(device)
        self.dtype = torch.float16 if device.type == "cuda" else torch.float32

    def generate(self, rng: Rng, count: int, length: int) -> Clips:
        frames, moving = self._frames(rng, count, length)
        boxes, ids, present, visibility = self._real_objects(rng, frames)
        # The objects of a still are easy to follow, so only a few of them count.
        present = present & (moving[:, None, None] | (torch.arange(REAL_ROWS, device=ids.device) < 3))
        zoom, origin = self._camera(rng, boxes[:, length // 2, 0], length)
        picture = self._resample(self.dataset.images[frames].to(self.dtype), zoom, origin, rng).div_(255)
        boxes = boxes * zoom.repeat(1, 1, 2)[:, :, None] + origin.repeat(1, 1, 2)[:, :, None]

        crowds = int(count * CROWD_SHARE) if self.cutouts else 0
        casts = [self._blobs(rng, boxes[crowds:], moving[crowds:])]
        if self.cutouts and crowds:
            casts.insert(0, self._crowd(rng, self.cutouts, boxes[:crowds], moving[:crowds]))
        sprites, outlines, places, shown = map(torch.cat, zip(*casts, strict=True))
        # Sprites stand in the scene, so the camera moves them too.
        closer, shift = (
            each.repeat(1, 1, 2)[:, :, None] for each in (zoom / zoom[:, length // 2, None], origin)
        )
        places = (places - shift[:, length // 2, None]) * closer + shift
        sprite_boxes = places[..., :2].repeat(1, 1, 1, 2) + outlines * sides(places).repeat(1, 1, 1, 2)
        boxes = torch.cat([boxes, sprite_boxes], 2)
        present = torch.cat([present, shown[:, None].expand(-1, length, -1)], 2)
        visibility = functional.pad(visibility, (0, SPRITES), value=1.0)
        for k in range(SPRITES):
            place, behind = places[:, :, k], REAL_ROWS + k
            layer = self._resample(sprites[:, k], sides(place) / SIDE, place[..., :2], rng)
            picture.lerp_(layer[:, :, :3], layer[:, :, 3:] * shown[:, k, None, None, None, None])
            cover = self._cover(sprites[:, k, :, 3:], place, boxes[:, :, :behind])
            visibility[:, :, :behind] *= 1 - cover * shown[:, k, None, None]

        # Kang et al., section 3.3: an anchor near an object should move as that object does.
        slack = rng.normal(count, 1, REAL_ROWS + SPRITES, 4).clamp(-2, 2) * 0.03
        loose = move(boxes, torch.cat([slack[..., :2], 2 * slack[..., 2:]], -1))
        boxes = loose.clamp(min=0).minimum(self.view.repeat(2))
        present = present & (area(sides(boxes)) > 0.2 * area(sides(loose))) & (sides(boxes).amin(-1) > 5)
        ids = torch.cat([ids, -2 - torch.arange(SPRITES, device=ids.device).expand(count, -1)], 1)
        mirrored = rng.flag(0.5, count, 1, 1)
        x0, y0, x1, y1 = torch.where(present[..., None], boxes, corners(self.view / 2, self.view / 8)).unbind(
            -1
        )
        x0, x1 = torch.where(mirrored, self.width - x1, x0), torch.where(mirrored, self.width - x0, x1)
        picture = torch.where(mirrored[..., None, None], picture.flip(-1), picture)
        luck = rng.uniform(0, 1, *present.shape)
        return Clips(
            _develop(picture, rng),
            torch.stack([x0, y0, x1, y1], -1),
            present,
            visibility * present,
            ids,
            luck,
        )

    def _frames(self, rng: Rng, count: int, length: int) -> tuple[Tensor, Tensor]:
        """Frame numbers (B, T), at 6 frames a second or more, either way in time; and which clips move."""
        sequence = rng.pick(self.dataset.weight, count)
        last = self.dataset.length[sequence] - 1
        step = 1 + (rng.uniform(0, 1, count) ** 2 * self.dataset.frame_rate[sequence] / 6).long()
        step = step.minimum(last // (length - 1)).clamp(min=1)
        start = (rng.uniform(0, 1, count) * (last - step * (length - 1) + 1).clamp(min=0)).long()
        frames = (start[:, None] + step[:, None] * torch.arange(length, device=rng.device)).minimum(
            last[:, None]
        )
        frames = torch.where(rng.flag(0.35, count, 1), frames.flip(1), frames)
        return self.dataset.first[sequence, None] + frames, last > 0

    def _real_objects(self, rng: Rng, frames: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """One object of the middle frame and others near it: their boxes, ids, presence and visibility."""
        dataset, middle = self.dataset, frames[:, frames.shape[1] // 2]
        labelled, centre = dataset.ids[middle] >= 0, centres(dataset.boxes[middle])
        lead = rng.pick(labelled.float(), 1)
        near = (-(centre - centre.take_along_dim(lead[..., None], 1)).norm(dim=-1) / 250).exp()
        ids = dataset.ids[middle].gather(1, torch.cat([lead, rng.pick(labelled * near, REAL_ROWS - 1)], 1))
        found, slot = (dataset.ids[frames][:, :, None] == ids[:, None, :, None]).max(-1)
        rows = frames[..., None]
        return dataset.boxes[rows, slot], ids, found & (ids >= 0)[:, None], dataset.visibility[rows, slot]

    def _camera(self, rng: Rng, subject: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """A stored pixel p shows at p * zoom + origin; both (B, T, 2)."""
        count = len(subject)
        zoom = rng.scale(0.45, 1.3, count, 1, 1) * rng.scale(0.66, 1.5, count, 1, 2)
        zoom = zoom.minimum(1.1 * self.view / sides(subject)[:, None]).maximum(0.9 * self.view / self.stored)
        roving = rng.flag(0.7, count, 1, 1)
        growth = rng.wander(count, length, 1) * rng.scale(0.002, 0.035, count, 1, 1) * roving
        zoom = zoom * (growth - growth.mean(1, keepdim=True)).exp()
        pan = rng.wander(count, length, 2) + 0.15 * rng.normal(count, length, 2)
        pan = pan * rng.scale(0.3, 9, count, 1, 1) * rng.uniform(0.2, 1, count, 1, 2) * roving
        half = self.view / zoom.mean(1, keepdim=True) / 2
        centre = centres(subject)[:, None] + half * rng.uniform(-0.7, 0.7, count, 1, 2)
        centre = centre.maximum(half).minimum(self.stored - half)
        return zoom, self.view / 2 - centre * zoom + pan - pan.mean(1, keepdim=True)

    def _blobs(self, rng: Rng, real: Tensor, moving: Tensor) -> Cast:
        """Generated shapes. Half of them cross the path of a real object (B, T, N, 4)."""
        count, length = real.shape[:2]
        textures = cut_textures(self.dataset, rng, count * SPRITES).unflatten(0, (count, SPRITES))
        textures = torch.where(rng.flag(0.25, count, SPRITES, 1, 1, 1), textures[:, :1], textures)
        sprites, outlines = animate(_recolour(textures.flatten(0, 1), rng), rng, length)
        crossing, met = rng.flag(0.5, count, 1, SPRITES, 1), real[:, length // 2, None, :SPRITES]
        stretch = rng.scale(0.5, 1.5, count, 1, SPRITES, 1)
        side = rng.scale(28, 290, count, 1, SPRITES, 1) * torch.cat([stretch, 1 / stretch], -1)
        alike = (sides(met) * rng.scale(1.0, 2.2, count, 1, SPRITES, 2)).clamp(20, 190)
        side = torch.where(crossing, alike, side)
        through = torch.where(crossing, centres(met), rng.uniform(0.1, 0.9, count, 1, SPRITES, 2) * self.view)
        time = torch.arange(length, device=rng.device)[:, None, None]
        path = time * rng.normal(count, 1, SPRITES, 2) + 0.6 * rng.wander(count, length, SPRITES, 2)
        pace = rng.scale(0.015, 0.25, count, 1, SPRITES, 1) * side.amin(-1, keepdim=True).clamp(max=90)
        path = (path - path.mean(1, keepdim=True)) * pace + 0.35 * side * rng.normal(count, 1, SPRITES, 2)
        growth = rng.wander(count, length, SPRITES, 1) + 0.6 * rng.wander(count, length, SPRITES, 2)
        growth = growth * rng.scale(0.002, 0.04, count, 1, SPRITES, 1)
        return Cast(
            sprites.to(self.dtype).unflatten(0, (count, SPRITES)),
            outlines.unflatten(0, (count, SPRITES)).transpose(1, 2),
            corners(through + path, side * (growth - growth.mean(1, keepdim=True)).exp()),
            rng.flag(torch.where(moving, 0.15, 0.7)[:, None], count, SPRITES),
        )

    def _crowd(self, rng: Rng, cutouts: Cutouts, real: Tensor, moving: Tensor) -> Cast:
        """Cut-out cutouts, the nearer the taller, whose ways cross each other's and a real object's."""
        count, length = real.shape[:2]
        sprites, side = cutouts.cast(rng, count * SPRITES, length)
        sprites, side = sprites.to(self.dtype), side.unflatten(0, (count, SPRITES)).transpose(1, 2)
        for part in sprites[:, :, :3].chunk(2, 3):  # new clothes, above and below
            colours = _colour_matrices(rng, len(part)) * rng.scale(0.7, 1.6, len(part), 1, 1)
            part.copy_((colours.to(self.dtype)[:, None] @ part.flatten(3)).view(part.shape).clamp_(0, 1))
        met, among = real[:, length // 2, None, :1], moving[:, None, None, None]
        height = torch.where(among, sides(met)[..., 1:].clamp(40, 220), rng.scale(45, 220, count, 1, 1, 1))
        height = height * rng.scale(0.75, 1.45, count, 1, SPRITES, 1).sort(2).values
        stretch = rng.scale(0.45, 1.35, count, 1, 1, 1)
        unit = height * torch.cat([stretch, torch.ones_like(stretch)], -1)
        time = torch.arange(length, device=rng.device)[:, None, None] - length / 2
        way = time * (rng.normal(count, 1, SPRITES, 2) + 0.7 * rng.normal(count, 1, 1, 2))
        way = (way + 0.25 * rng.wander(count, length, SPRITES, 2)) * rng.scale(0.012, 0.085, count, 1, 1, 1)
        way = (way - way.mean(1, keepdim=True) + 0.45 * rng.normal(count, 1, SPRITES, 2)) * self.level
        through = torch.where(among, centres(met), rng.uniform(0.2, 0.8, count, 1, 1, 2) * self.view)
        growth = (time * rng.normal(count, 1, SPRITES, 1) * rng.scale(0.002, 0.025, count, 1, 1, 1)).exp()
        places = corners(through + way * unit, MARGIN * side * unit * growth)
        outlines = corners(torch.full_like(side, 0.5), torch.full_like(side, 1 / MARGIN))
        shown = rng.flag(torch.where(moving, 0.4, 0.85)[:, None], count, SPRITES)
        return Cast(sprites.unflatten(0, (count, SPRITES)), outlines, places, shown)

    def _resample(self, pictures: Tensor, zoom: Tensor, origin: Tensor, rng: Rng) -> Tensor:
        """pictures (B, T, C, h, w) as the view shows them, blurred along their motion; zero outside."""
        centre = origin + 0.5 * zoom * pictures.shape[-1]
        blur = (centre - centre.roll(1, 1)).abs()[:, 1:].mean(1, keepdim=True)
        blur = blur * rng.uniform(-0.3, 0.4, len(zoom), 1, 1) + rng.uniform(0, 1.2, len(zoom), 1, 1)
        reach = (blur.clamp(max=6) / zoom).clamp(min=1)
        taps = []
        for axis, size, source in (0, self.width, pictures.shape[-1]), (1, self.height, pictures.shape[-2]):
            at = (torch.arange(size, device=zoom.device) + 0.5 - origin[..., axis, None]) / zoom[
                ..., axis, None
            ]
            away = (at[..., None] - torch.arange(0.5, source, device=zoom.device)).to(self.dtype).abs_()
            tent = away.neg_().add_(reach[..., axis, None, None].to(self.dtype)).clamp_(min=0)
            taps.append(tent.div_(tent.sum(-1, keepdim=True).clamp(min=1)))
        across = (pictures.flatten(2, 3) @ taps[0].transpose(-1, -2)).unflatten(2, pictures.shape[2:4])
        return taps[1][:, :, None] @ across

    def _cover(self, alpha: Tensor, place: Tensor, boxes: Tensor) -> Tensor:
        """The share of each box (B, T, N, 4) under a sprite's alpha (B, T, 1, SIDE, SIDE) at `place`."""
        points = centres(boxes)[..., None, :] + sides(boxes)[..., None, :] * self.points
        grid = 2 * (points - centres(place)[:, :, None, None]) / sides(place)[:, :, None, None]
        cover = functional.grid_sample(alpha.flatten(0, 1).float(), grid.flatten(0, 1), align_corners=False)
        return cover.mean(-1).view(boxes.shape[:3])


def _colour_matrices(rng: Rng, count: int) -> Tensor:
    """(count, 3, 3): saturation, tint and brightness, and sometimes other hues altogether."""
    eye = torch.eye(3, device=rng.device)
    mix = torch.where(rng.flag(0.3, count, 1, 1), eye[rng.normal(count, 3).argsort(-1)], eye)
    mix = 1 / 3 + (mix - 1 / 3) * rng.uniform(0.5, 1.4, count, 1, 1) * rng.flag(0.93, count, 1, 1)
    return mix * rng.scale(0.9, 1.1, count, 3, 1) * rng.scale(0.65, 1.35, count, 1, 1)


def _recolour(textures: Tensor, rng: Rng) -> Tensor:
    return (_colour_matrices(rng, len(textures)) @ textures.flatten(2)).view_as(textures).clamp(0, 1)


def _develop(picture: Tensor, rng: Rng) -> Tensor:
    """A camera's colours, drifting exposure and noise; then the trunk's normalisation."""
    count, length = picture.shape[:2]
    exposure = (rng.wander(count, length, 1, 1) * rng.scale(0.001, 0.03, count, 1, 1, 1)).exp()
    matrices = (_colour_matrices(rng, count)[:, None] * exposure).to(picture.dtype)
    picture = (matrices @ picture.flatten(3)).view_as(picture)
    noise = rng.normal(1, *picture.shape[1:]).to(picture.dtype)
    picture = picture.addcmul_(noise, rng.scale(0.001, 0.025, count, 1, 1, 1, 1).to(picture.dtype))
    return picture.clamp_(0, 1).sub_(MEAN).div_(STD)
