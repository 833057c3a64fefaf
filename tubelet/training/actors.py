"""Gives generated figures their looks and their ways, and projects them into a clip."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tubelet.training import figures
from tubelet.training.dataset import TEXTURE_SIDE, Dataset
from tubelet.training.figures import DARK, SHADOW, SKIN, Figure, X, Y, Z
from tubelet.training.renderer import PART, part_boxes
from tubelet.training.sampling import Floats, Rng, integrate, log_uniform, wander


class Kind(NamedTuple):
    build: Callable[[Rng, Floats, Floats, Floats, float], Figure]
    share: float
    speeds: tuple[float, float]  # its own sizes a second
    turning: float  # the most, in radians a second
    tumbling: float = 0.0  # the same, in the picture's plane
    lively: float = 0.0


PEDESTRIAN = Kind(figures.person, 0.1, (0.45, 1.15), 0.7)
SCENERY = Kind(figures.scenery, 0.0, (1e-6, 1e-6), 0.03)
CUTOUT = Kind(figures.lump, 0.0, (0.05, 2.5), 1, 0.3, 0.3)
KINDS = (
    PEDESTRIAN,
    Kind(figures.person, 0.2, (0.3, 3.5), 5, 1.5, 1),
    Kind(figures.rider, 0.07, (0.7, 3.5), 1.5, 1),
    Kind(figures.animal, 0.2, (0.15, 2.5), 2, 0.4, 1),
    Kind(figures.vehicle, 0.2, (0.3, 4), 2.2, 0.15),
    Kind(figures.flyer, 0.06, (0.3, 4), 1, 1),
    Kind(figures.lump, 0.17, (0.1, 4), 3, 2, 1),
)


class View(NamedTuple):
    """What the objects of a clip share."""

    times: Floats  # (T,) seconds from the middle frame
    elevation: float  # of the camera, radians
    light: float  # from the left or the right
    shadow: float  # its opacity
    vivid: bool = False  # surfaces have a photograph's contrast


class Actor(NamedTuple):
    parts: NDArray[np.void]  # (T, P), in the figure's units about the middle of its box; y points down
    boxes: Floats  # (T, 4), the same
    way: Floats  # (T, 3) right, down and away, in those units from where it is on the middle frame


def make_actor(rng: Rng, dataset: Dataset, view: View, kind: Kind, looks: int, heading: float) -> Actor:
    """looks: a seed; actors that share it and their kind are twins. heading: radians from the right."""
    times, middle = view.times, len(view.times) // 2
    noise, speed = wander(rng, times, 5, 0.4, 4).T, log_uniform(rng, *kind.speeds)
    # Some stand throughout, and some stop or set off.
    habit, change = rng.random(), (times - rng.uniform(times[0], times[-1])) * rng.choice([-1, 1])
    going = 0 * times if habit < 0.1 else (0.5 + 2.5 * change).clip(0, 1) if habit < 0.25 else 1 + 0 * times
    speeds = speed * going * (1 + noise[0] * (0.07 + 0.2 * kind.lively))
    yaw = heading + integrate(noise[1], times) * kind.turning * rng.random() ** 2
    roll = integrate(noise[2], times) * kind.tumbling * rng.random() ** 3 + rng.normal(
        0, 0.15 * kind.tumbling
    )
    way = integrate(speeds[:, None] * np.stack([np.cos(yaw), -np.sin(yaw), np.sin(yaw)], -1), times)
    way[:, 1:] *= np.sin(view.elevation), np.cos(view.elevation)
    leap = kind.tumbling * 0.25 * rng.random() ** 2 * noise[3]
    way[:, 1] += leap - leap[middle]

    phase = rng.uniform(0, 6.28) + times * rng.uniform(5, 6.5) * max(speed, 1) ** 0.45
    style = np.random.default_rng(looks)
    lively = kind.lively * rng.random()
    figure = kind.build(style, times, phase, (0.45 * np.sqrt(np.abs(speeds))).clip(0, 0.85), lively)
    figure.panel(0 * Y, rng.uniform(0.15, 0.5) * X, rng.uniform(0.1, 0.3) * Z, SHADOW, 0, -9)
    parts = _project(figure, yaw, roll, view)
    _paint(parts, figure, style, dataset, view, 1 + noise[4] * log_uniform(rng, 0.01, 0.2))

    solid = part_boxes(parts[:, :-1])
    boxes = np.concatenate([solid[..., :2].min(1), solid[..., 2:].max(1)], -1)
    if kind is PEDESTRIAN:  # people who label pedestrians do not follow every swing of a leg
        boxes = (boxes + boxes.mean(0)) / 2
    centre = (boxes[:, :2] + boxes[:, 2:]).mean(0) / 2
    parts["centre"] -= centre
    return Actor(parts, boxes - np.tile(centre, 2), way)


def _project(figure: Figure, yaw: Floats, roll: Floats, view: View) -> NDArray[np.void]:
    cos, sin, zero = np.cos(yaw), np.sin(yaw), 0 * yaw
    right, away = np.stack([cos, zero, -sin], -1), np.stack([sin, zero, cos], -1)
    level, tilt = np.cos(view.elevation), np.sin(view.elevation)
    down, cos_roll, sin_roll = -level * Y - tilt * away, np.cos(roll)[:, None], np.sin(roll)[:, None]
    axes = [cos_roll * right - sin_roll * down, sin_roll * right + cos_roll * down, level * away - tilt * Y]
    vectors = np.stack(figure.vectors, 1)
    vectors[:, :, 0] -= 0.5 * Y  # it rolls about its middle
    centre, along, across = (vectors @ np.stack(axes, -1)[:, None]).transpose(2, 0, 1, 3)
    deep, wide, square, taper, _, lift = np.array(figure.shapes).T

    # From any side, a limb is a rounded bar that is no shorter than it is thick.
    limb, radius = deep > 0, np.hypot(deep * cos[:, None], wide * sin[:, None])
    length = np.hypot(along[..., 0], along[..., 1]) + 1e-6
    direction = along[..., :2] / length[..., None]
    parts = np.zeros(length.shape, PART)
    parts["centre"], parts["depth"] = centre[..., :2], centre[..., 2] - lift
    parts["along"] = direction * np.where(limb, np.maximum(length + 0.7 * deep, deep), length)[..., None]
    normal = direction[..., ::-1] * [1, -1]
    parts["across"] = np.where(limb[:, None], normal * radius[..., None], across[..., :2])
    parts["square"], parts["taper"], parts["curved"] = square, taper, limb
    parts["shading"] = view.light * normal[..., 0] * limb
    parts["texels"] = np.linalg.norm(vectors[0, :, 1:], axis=-1) + np.stack([0.7 * deep, wide], -1)
    parts["texel"][..., 1] = yaw[:, None] * wide * np.sign(along[0, :, 1])  # it slides as the figure turns
    return parts


def _paint(
    parts: NDArray[np.void], figure: Figure, rng: Rng, dataset: Dataset, view: View, exposure: Floats
) -> None:
    material, count = np.array([shape[4] for shape in figure.shapes], int), SHADOW + 1
    # Most clothes and paint are dark or dull.
    tint = np.exp(rng.normal(0, 0.7, (count, 3)) * rng.random((count, 1)) ** 1.8)
    colours = (12 + 225 * rng.random((count, 1)) ** 1.9) * tint / tint.mean(-1, keepdims=True)
    natural = dataset.colours[rng.integers(len(dataset.colours), size=count)]
    colours = np.where(rng.random((count, 1)) < 0.25, natural, colours)
    colours[SKIN], colours[DARK] = np.array([215, 165, 140]) * rng.uniform(0.3, 1), 8 + 0.25 * colours[DARK]
    contrast = (0.1 + 1.1 * rng.random(count) ** 1.5) * (0.3 + colours.mean(-1) / 160)
    contrast[SKIN] *= 0.4
    if view.vivid:
        colours, contrast = 0.5 * (colours + natural) + 10, rng.uniform(0.7, 2, count)
    colours[SHADOW] = contrast[SHADOW] = 0
    if rng.random() < 0.25:  # patchwork
        swapped = (rng.random(len(material)) < 0.3) & (material != SHADOW)
        material = np.where(swapped, rng.integers(SHADOW, size=len(material)), material)
    # A panel's brightness changes as it turns to the light.
    facing = parts["along"][..., 0] / (parts["texels"][..., 0] + 1e-6) * (1 - parts["curved"])
    light = exposure[:, None] * (1 + rng.normal(0, 0.07, len(material)) + view.light * facing)
    parts["colour"], parts["contrast"] = colours[material] * light[..., None], contrast[material] * light
    parts["texture"] = rng.integers(len(dataset.textures), size=count)[material]
    parts["opacity"] = np.where(material == SHADOW, view.shadow, 1)
    parts["ragged"] = rng.uniform(0, 0.008) * (rng.random() < 0.4)
    texels = log_uniform(rng, 50, 220)  # a unit
    parts["texels"] *= texels
    parts["texel"] = parts["texel"] * texels + rng.uniform(0, TEXTURE_SIDE, (len(material), 2))
