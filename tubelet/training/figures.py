"""Generated objects in three dimensions: people, animals, vehicles, aircraft, lumps and scenery.

A figure is about one unit tall or long. Its x points forwards, its y up from the ground, its z to its side.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from tubelet.training.sampling import Floats, Rng, log_uniform, wander

MAIN, SECOND, SKIN, DARK, EXTRA, SHADOW = range(6)  # materials
X, Y, Z = np.eye(3)


@dataclass
class Figure:
    """Each part has a centre and two half-axes, (3,) or (T, 3). A limb has radii in place of the second."""

    frames: int
    vectors: list[Floats] = field(default_factory=list)  # each (T, 3, 3)
    shapes: list[tuple[float, ...]] = field(default_factory=list)  # radii, square, taper, material, lift

    def limb(
        self,
        start: Floats,
        end: Floats,
        radius: float,
        material: int,
        *,
        wide: float = 1,
        square: float = 0.55,
        taper: float = 0,
        lift: float = 0,
    ) -> Floats:
        """wide: its radius from side to side, over `radius`; lift: towards the camera. Returns `end`."""
        self._add((start + end) / 2, (end - start) / 2, 0)
        self.shapes.append((radius, radius * wide, square, taper, material, lift))
        return end

    def panel(
        self, centre: Floats, along: Floats, across: Floats, material: int, square: float = 1, lift: float = 0
    ) -> None:
        self._add(centre, along, across)
        self.shapes.append((0, 0, square, 0, material, lift))

    def cuboid(self, centre: Floats, half: ArrayLike, sides: int, top: int, square: float) -> None:
        x, y, z = np.diag(np.asarray(half))
        for out, along, across in (x, z, y), (-x, z, y), (z, x, y), (-z, x, y), (y, x, z):
            self.panel(centre + out, along, across, top if out is y else sides, square)

    def _add(self, *vectors: ArrayLike) -> None:
        part = np.empty((self.frames, 3, 3))
        part[:, 0], part[:, 1], part[:, 2] = vectors
        self.vectors.append(part)


def _hang(swing: Floats, spread: Floats | float = 0) -> Floats:
    """Unit vectors (T, 3) that point down, swung forwards and spread to the side by these angles."""
    out = np.empty((len(swing), 3))
    out[:, 0], out[:, 1], out[:, 2] = np.sin(swing), -np.cos(swing), np.sin(spread)
    out[:, :2] *= np.reshape(np.cos(spread), (-1, 1))
    return out


def person(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    """phase, stride: (T,) of the gait, in radians; lively: 0 for a pedestrian, 1 for a dancer."""
    figure, build = Figure(len(times)), rng.uniform(0.9, 1.45)
    gesture = wander(rng, times, 13, 0.7, 4 + 4 * lively).T * (0.04 + 0.6 * lively)
    hips = Y * (0.52 - 0.04 * (stride * np.sin(phase)) ** 2 - 0.12 * np.abs(gesture[12]))[:, None]
    spine = -_hang(-0.2 * stride**2 - 0.6 * gesture[0], 0.4 * gesture[1])
    neck = hips + 0.3 * spine
    sleeves, shins = (SKIN if rng.random() < 0.25 else cloth for cloth in (MAIN, SECOND))
    for side, (kick, bend, part, wave, raised) in (-1, gesture[2:7]), (1, gesture[7:12]):
        swing = side * stride * np.sin(phase)
        flex = stride * (0.3 + 1.6 * np.maximum(side * np.cos(phase + 0.5), 0)) + np.abs(bend)
        hip, thigh = hips + side * 0.045 * build * Z, swing + kick + 0.25 * flex
        knee = hip + 0.25 * _hang(thigh, side * 0.5 * np.abs(part))
        figure.limb(hip, knee, 0.046 * build, SECOND, taper=-0.15)
        ankle = figure.limb(knee, knee + 0.24 * _hang(thigh - flex), 0.033 * build, shins, taper=-0.15)
        figure.limb(ankle, ankle + 0.07 * _hang(thigh - flex + 1.4), 0.022, DARK, lift=0.01)
        shoulder, arm = neck - 0.02 * spine + side * 0.095 * build * Z, 2 * wave - 0.7 * swing
        elbow = shoulder + 0.17 * _hang(arm, side * (0.1 + 1.5 * np.abs(raised)))
        figure.limb(shoulder, elbow, 0.031 * build, MAIN)
        forearm = _hang(arm + rng.exponential(0.4) + 1.2 * stride**2, side * np.abs(raised))
        hand = figure.limb(elbow, elbow + 0.15 * forearm, 0.025 * build, sleeves)
        figure.limb(hand, hand + 0.03 * forearm, 0.019, SKIN, square=0)
    hem = hips - spine * (rng.uniform(0.05, 0.22) if rng.random() < 0.3 else -0.02)
    figure.limb(hem, neck - 0.02 * spine, 0.072 * build, MAIN, wide=1.4, taper=rng.normal(0, 0.08), lift=0.04)
    head = neck + 0.095 * spine
    figure.limb(head - 0.035 * spine + 0.012 * X, head + 0.012 * X, 0.046, SKIN, square=0.1)
    hair = head + 0.025 * spine - 0.012 * X
    figure.limb(hair - rng.exponential(0.03) * spine, hair, 0.05, rng.choice([DARK, DARK, EXTRA]), square=0.1)
    if rng.random() < 0.35:
        bag = hips + (0.2 * spine - 0.1 * X if rng.random() < 0.5 else 0.15 * Z - rng.uniform(0, 0.2) * Y)
        figure.limb(bag - 0.05 * Y, bag + 0.05 * Y, rng.uniform(0.04, 0.08), EXTRA)
    return figure


def rider(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    figure = person(rng, times, phase, 0.4 + 0 * stride, 0.15)
    wheel, bulk = rng.uniform(0.13, 0.2), log_uniform(rng, 0.02, 0.14)
    for x in -0.33, 0.33:
        figure.panel(x * X + (wheel - 0.1) * Y, wheel * X, wheel * Y, DARK, 0)
        figure.limb(x * X + (wheel - 0.1) * Y, 0.7 * x * X + 0.45 * Y, bulk / 2 + 0.01, EXTRA)
    figure.limb(0.3 * (Y - X), 0.3 * (Y + X), bulk, EXTRA)
    return figure


def animal(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    figure, gesture = Figure(len(times)), wander(rng, times, 6).T * (0.15 + 0.3 * lively)
    leg, length, girth = rng.uniform([0.05, 0.15, 0.1], [0.24, 0.35, 0.2])
    back, trunk = (2 * leg + girth / 2) * Y, length * _hang(1.57 + 0.3 * gesture[4], gesture[5])
    figure.limb(back - trunk, back + trunk, girth, MAIN, square=0.3, lift=0.05)
    for end, side in (-1, -1), (-1, 1), (1, -1), (1, 1):
        beat, top = phase + rng.uniform(0, 6.28), back + end * trunk + girth / 2 * (side * Z - Y)
        knee = figure.limb(top, top + leg * _hang(stride * np.sin(beat)), girth / 3, MAIN, taper=-0.25)
        shin = _hang(stride * (np.sin(beat) - 1.5 * np.maximum(np.cos(beat), 0)))
        figure.limb(knee, knee + leg * shin, girth / 5, rng.choice([MAIN, MAIN, SECOND]))
    neck = rng.uniform(0.12, 0.4) * _hang(rng.uniform(1.2, 3) + gesture[0], gesture[1])
    head = figure.limb(back + trunk, back + trunk + neck, girth * rng.uniform(0.25, 0.65), MAIN)
    figure.limb(
        head, head + 0.13 * _hang(1.2 + gesture[2]), girth / 2, rng.choice([MAIN, SECOND]), taper=-0.3
    )
    tail = rng.uniform(0.05, 0.3) * _hang(gesture[3] - rng.uniform(0.3, 2.3), gesture[2])
    figure.limb(back - trunk, back - trunk + tail, girth / 4, MAIN)
    return figure


def vehicle(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    figure, square = Figure(len(times)), rng.uniform(0.75, 1)
    width, body, cabin, roof = rng.uniform([0.2, 0.07, 0.05, 0.25], [0.28, 0.13, 0.1, 0.55])
    figure.cuboid((0.06 + body) * Y, [0.6, body, width], MAIN, MAIN, square)
    top = (0.05 + 2 * body + cabin) * Y - rng.uniform(0, 0.6 - roof) * X
    figure.cuboid(top, [roof, cabin, 0.9 * width], rng.choice([DARK, DARK, SECOND]), MAIN, square)
    figure.limb(0.13 * Y - 0.4 * X, 0.13 * Y + 0.4 * X, 0.11, DARK, square=0.8)
    for end, side in (-1, -1), (-1, 1), (1, -1), (1, 1):
        hub = 0.38 * end * X + 0.09 * Y + side * width * Z
        figure.panel(hub, 0.09 * X, 0.09 * Y, DARK, 0, 0.2)
        figure.panel(hub, 0.05 * X, 0.05 * Y, SECOND, 0, 0.201)
        lamp = 0.6 * end * X + (0.08 + body) * Y + 0.7 * side * width * Z
        figure.panel(lamp, 0.05 * Z, 0.025 * Y, EXTRA, 0.5, 0.15)
    return figure


def flyer(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    figure, (span, chord, sweep) = Figure(len(times)), rng.uniform([0.18, 0.06, 0], [0.35, 0.16, 0.15])
    flap = rng.uniform(0.3, 0.9) * np.sin(rng.uniform(5, 25) * times) * (rng.random() < 0.4)
    body = 0.4 * Y
    figure.limb(body - 0.5 * X, body + 0.5 * X, rng.uniform(0.04, 0.12), MAIN, square=0.2)
    for side in -1, 1:
        wing = span * _hang(0 * times, side * (1.6 + flap)) - sweep * X
        figure.panel(body + wing, wing, chord * X, rng.choice([MAIN, SECOND]), 0.5)
    figure.panel(body - 0.45 * X, 0.2 * Z, 0.05 * X, MAIN, 0.5)
    figure.panel(body - 0.45 * X + 0.1 * Y, 0.11 * Y - 0.04 * X, 0.06 * X, SECOND, 0.6)
    return figure


def lump(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    figure, count = Figure(len(times)), int(rng.integers(1, 7))
    ends = rng.normal(0, 0.14, (count, 2, 3)) + 0.45 * Y
    ends = ends + wander(rng, times, count * 6).reshape(-1, count, 2, 3) * (0.01 + 0.12 * lively)
    for index in range(count):
        figure.limb(
            ends[:, index, 0],
            ends[:, index, 1],
            rng.uniform(0.05, 0.2) if index else rng.uniform(0.2, 0.38),
            rng.choice([MAIN, MAIN, SECOND, EXTRA]),
            wide=log_uniform(rng, 0.7, 1.4),
            square=rng.random(),
            taper=rng.normal(0, 0.1),
        )
    return figure


def scenery(rng: Rng, times: Floats, phase: Floats, stride: Floats, lively: float) -> Figure:
    """A post, perhaps with a sign or a crown, or a block."""
    figure = Figure(len(times))
    if rng.random() < 0.4:
        half = rng.uniform([0.1, 0.15, 0.1], [0.5, 0.6, 0.4])
        figure.cuboid(half * Y, half, MAIN, SECOND, 1)
        return figure
    top = figure.limb(0 * Y, rng.uniform(0.6, 2) * Y, log_uniform(rng, 0.015, 0.12), MAIN, square=1)
    if rng.random() < 0.5:
        figure.limb(0.85 * top, top, rng.uniform(0.1, 0.3), SECOND, square=rng.random(), lift=0.1)
    return figure
