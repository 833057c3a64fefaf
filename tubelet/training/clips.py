"""Training clips: real frames or a still under a moving camera, with generated objects in front."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tubelet.training.actors import CUTOUT, KINDS, PEDESTRIAN, SCENERY, View, make_actor
from tubelet.training.camera import camera_motion, develop, film, veil
from tubelet.training.dataset import HEIGHT, WIDTH, Dataset, Sequence
from tubelet.training.renderer import draw, part_boxes
from tubelet.training.sampling import Floats, Rng, log_uniform

CROWD_SHARE = 0.45  # of the clips show pedestrians, and the others any kind of object
SPARSE_SHARE = 0.4  # of those others have few objects
VEILED_SHARE = 0.2
PATCHES = 2  # boxes on a still that has no labels: any part of it is an object that moves with the camera
NOBODY = 127


class Format(NamedTuple):
    """Small frames are cheap and full of small objects. Only large objects need large frames."""

    height: int
    width: int
    rows: int  # objects that are followed
    sizes: tuple[float, float]  # of the main object, in pixels


class Clip(NamedTuple):
    images: NDArray[np.uint8]  # (T, H, W, 3)
    boxes: Floats  # (T, N, 4) corners, pixels; not cut to the frame; NaN where there is no label
    visibility: Floats  # (T, N) from 0 to 1, of what is inside the frame
    ids: NDArray[np.int64]  # (N,) of the looks: twins share one, and rows may repeat an object
    kinds: NDArray[np.int64]  # (N,) places in `KINDS`; -1 for anything else


class _Layer(NamedTuple):
    """The generated objects of a clip, as they would be if the camera stood still."""

    parts: NDArray[np.void]  # (T, P)
    boxes: Floats  # (T, N, 4)
    ids: NDArray[np.int64]  # (N,)
    kinds: NDArray[np.int64]  # (N,)
    interest: Floats  # (N,) how much each deserves a row


def make_clip(rng: Rng, dataset: Dataset, format: Format, length: int, vivid: bool = False) -> Clip:
    """vivid: most objects are nearly rigid pieces of photographs, which teach how to measure a growth."""
    size, middle = np.array([format.width, format.height], float), length // 2
    sequence = dataset.pick(rng)
    frames, times = _timing(rng, sequence, length)
    real, real_visibility = sequence.tracks(frames)
    framing = _framing(rng, real[middle], size, format)
    real, moving = _warp_boxes(real, framing[None]), len(sequence.images) > 1
    if not real.shape[1]:
        centre, half = rng.uniform(0.2, 0.8, (PATCHES, 2)) * size, rng.uniform(0.15, 0.5, (PATCHES, 2))
        half *= log_uniform(rng, *format.sizes)
        real = np.tile(np.hstack([centre - half, centre + half]), (length, 1, 1))
        real_visibility = np.ones((length, PATCHES))

    layer = _populate(rng, dataset, format, times, int(rng.integers(1, 4)) if moving else format.rows, vivid)
    motion = camera_motion(rng, times, size)
    # The camera may keep up with the main object, and does with most that would soon be gone.
    lead = layer.boxes[:, 0].reshape(-1, 2, 2).mean(1)
    if not moving and rng.random() < 0.25 + 0.5 * (np.ptp(lead, axis=0) > 0.8 * size).any():
        powers = times[:, None] ** np.arange(1, 2 + length // 12)
        steady = powers @ np.linalg.lstsq(powers, lead - lead[middle], rcond=None)[0]
        motion[:, :2, 2] -= steady * rng.uniform(0.7, 1.1)
    shutter = rng.uniform(0, 0.04) * rng.random() / np.gradient(times)  # over the time between frames

    parts = layer.parts
    for name in "centre", "along", "across":
        parts[name] = parts[name] @ motion[:, :2, :2].transpose(0, 2, 1)
    parts["centre"] += motion[:, None, :2, 2]
    parts["blur"] = (np.gradient(parts["centre"], axis=0) * shutter[:, None, None]).clip(-12, 12)
    smear = np.gradient(motion[:, :2] @ [*size / 2, 1], axis=0) * shutter[:, None]
    real, count = _warp_boxes(real, motion), len(layer.ids)

    images = np.empty((length, format.height, format.width, 3), np.uint8)
    owners = np.full(images.shape[:3], NOBODY, np.int8)
    visibility, outlines = np.zeros((length, count)), part_boxes(parts)
    for t, frame in enumerate(frames):
        images[t] = film(sequence.images[frame], motion[t] @ framing, (format.width, format.height), smear[t])
        areas = np.zeros(count, np.int64)
        draw(images[t], owners[t], areas, parts[t], outlines[t], dataset.textures)
        visibility[t] = np.bincount(owners[t].ravel(), minlength=NOBODY + 1)[:count] / areas.clip(1)
    if rng.random() < VEILED_SHARE:
        veil(rng, images, times)
    develop(rng, images, times)

    boxes = np.concatenate([_warp_boxes(layer.boxes, motion), real], 1)
    visibility = np.concatenate([visibility, real_visibility * _uncovered(real, owners)], 1)
    ids = np.concatenate([layer.ids, count + np.arange(real.shape[1])])
    # A box on a backdrop that an object crosses would teach to follow what is behind objects.
    clear = visibility[:, count:].min(0) ** 4 if vivid else np.full(real.shape[1], 0.15)
    interest = np.concatenate([layer.interest, np.full_like(clear, 3) if moving else clear])
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    in_view = ((centres > 0) & (centres < size)).all(-1) & (visibility > 0.5)
    rows = _choose_rows(rng, interest * in_view.mean(0) ** 0.5, format.rows)
    kinds = np.concatenate([layer.kinds, np.full(real.shape[1], -1)])
    return Clip(images, boxes[:, rows], visibility[:, rows], ids[rows], kinds[rows])


def _timing(rng: Rng, sequence: Sequence, length: int) -> tuple[NDArray[np.int64], Floats]:
    """Frames of the sequence, and their seconds from the middle one. Half the clips are at tracking steps."""
    step = rng.uniform(0.1, 0.2) if rng.random() < 0.45 else log_uniform(rng, 0.03, 0.11)
    steps = step * (rng.uniform(0.6, 1.4, length) if rng.random() < 0.15 else np.ones(length))
    times, last = np.cumsum(steps) - steps[: length // 2 + 1].sum(), len(sequence.images) - 1
    stride = max(1, min(round(step * sequence.frame_rate), last // length))
    frames = stride * np.arange(length)
    if len(sequence.frames):  # about a label, as they may be sparse
        frames += np.clip(rng.choice(sequence.frames) - frames[length // 2], 0, max(0, last - frames[-1]))
    return frames.clip(0, last)[:: -1 if rng.random() < 0.35 else 1], times


def _framing(rng: Rng, boxes: Floats, size: Floats, format: Format) -> Floats:
    """(3, 3): from a stored frame to the view of the middle frame, which holds one of `boxes` if any."""
    stored, boxes = np.array([WIDTH, HEIGHT]), boxes[np.isfinite(boxes[:, 0])]
    zoom, centre = log_uniform(rng, 0.5, 1.3) * np.exp(rng.uniform(-0.2, 0.2, 2)), rng.uniform(0, stored)
    if len(boxes):
        low, high = rng.choice(boxes).reshape(2, 2)
        zoom = zoom * min(1, format.sizes[1] / (zoom * (high - low)).max(initial=1))
        centre = (low + high) / 2 + rng.uniform(-0.25, 0.25, 2) * size / zoom
    zoom = np.maximum(zoom, size / stored)
    centre = centre.clip(size / zoom / 2, stored - size / zoom / 2)
    zoom[0] *= rng.choice([-1, 1])
    return np.vstack([np.column_stack([np.diag(zoom), size / 2 - centre * zoom]), [0, 0, 1]])


def _populate(rng: Rng, dataset: Dataset, format: Format, times: Floats, count: int, vivid: bool) -> _Layer:
    size, crowd = np.array([format.width, format.height]), rng.random() < CROWD_SHARE and not vivid
    elevation = rng.uniform(0, 0.2) if rng.random() < 0.6 else rng.uniform(0.2, 0.9)
    view = View(times, elevation, rng.normal(0, 0.2), rng.uniform(0, 0.6) * (rng.random() < 0.6), vivid)
    # Frames of any shape are stretched to the trunk's.
    stretch = np.array([rng.uniform(0.8, 1.15) if rng.random() < 0.8 else rng.uniform(0.42, 1.5), 1])
    main, street = log_uniform(rng, *format.sizes) * (1.15 if crowd else 1), rng.uniform(0, 6.28)
    focal = log_uniform(rng, 300, 1200)  # pixels
    # A camera that travels sees near things grow and slide faster than far ones. Its speed is in their units.
    travel = times[:, None] * rng.normal([0, 0, 0.7], [0.5, 0, 1]) * (rng.random() < 0.35)
    horizon, shares = rng.uniform(0.3, 0.6, 2) * size, [kind.share for kind in KINDS]
    scenery = rng.integers(4)
    count = min(count, 3) if not crowd and rng.random() < SPARSE_SHARE else count
    nearing = 0.55 if vivid else 0.35
    parts, boxes, ids, interest, placed = [], [], [], [], []  # type: ignore[var-annotated]
    for index in range(count + scenery):
        kind = PEDESTRIAN if crowd and rng.random() < 0.9 else KINDS[rng.choice(len(KINDS), p=shares)]
        kind = CUTOUT if vivid and rng.random() < 0.6 else kind
        looks, identity = int(rng.integers(1 << 62)), index
        height = main * log_uniform(rng, *((0.55, 1.3) if crowd else (0.4, 1.1))) if index else main
        height = max(height * (0.5 if index > 4 and main > 90 else 1), 9)
        where = size * (rng.uniform(0.05, 0.95, 2) if index else rng.uniform(0.3, 0.7, 2))
        if index >= count:
            kind = SCENERY
        elif index and rng.random() < 0.1:
            kind, looks, identity, height, _ = placed[rng.integers(index)]
        if index and rng.random() < 0.45:  # beside another, or across its way
            where = placed[rng.integers(index)][4] + rng.normal(0, [0.4, 0.15]) * height
        if crowd and elevation < 0.2 and rng.random() < 0.6:  # heads are level with the horizon
            where[1] = horizon[1] + 0.3 * height
        heading = street + np.pi * rng.integers(2) + rng.normal(0, 0.2 if rng.random() < 0.6 else 2)
        actor = make_actor(rng, dataset, view, kind, looks, heading)
        placed.append((kind, looks, identity, height, where))

        way = actor.way - travel
        approach = (
            rng.laplace(0, 0.08 if kind is PEDESTRIAN else nearing) * times[:, None] / max(1, times[-1])
        )
        growth = np.exp((approach - way[:, 2:] * min(height / focal, 0.3)).clip(-0.9, 0.7))
        scale = height * growth * stretch
        origin = horizon + (where - horizon) * growth + way[:, :2] * scale
        for name in "centre", "along", "across":
            actor.parts[name] *= scale[:, None]
        actor.parts["centre"] += origin[:, None]
        # A texture that is finer than the pixels would shimmer.
        density = actor.parts["texels"][0, 0, 0] / (np.hypot(*actor.parts["along"][:, 0].T).max() + 1)
        for name in "texel", "texels":
            actor.parts[name] /= max(1, density / 1.3)
        nearness = np.log(height / main) * (1 if crowd else -0.3) + rng.normal(0, 0.1 if crowd else 0.4)
        actor.parts["depth"] -= 20 * (round(nearness * 20) * 32 + index)  # objects must not interleave
        actor.parts["owner"] = index
        parts.append(actor.parts)
        boxes.append(actor.boxes * np.tile(scale, 2) + np.tile(origin, 2))
        ids.append(identity)
        interest.append(0.1 if kind is SCENERY else (height / main) * (1 if index else 3))
    kinds = np.array([KINDS.index(kind) if kind in KINDS else -1 for kind, *_ in placed])
    return _Layer(np.concatenate(parts, 1), np.stack(boxes, 1), np.array(ids), kinds, np.array(interest))


def _warp_boxes(boxes: Floats, warps: Floats) -> Floats:
    """boxes: (T, N, 4); warps: (T, 3, 3) or (1, 3, 3), which turn too little to change a box's shape."""
    centre, half = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    centre = centre @ warps[:, :2, :2].transpose(0, 2, 1) + warps[:, None, :2, 2]
    half = half * np.linalg.norm(warps[:, None, :2, :2], axis=-1)
    return np.concatenate([centre - half, centre + half], -1)


def _uncovered(boxes: Floats, owners: NDArray[np.int8]) -> Floats:
    """The share of each box (T, N, 4) that no generated object covers."""
    boxes, line = np.nan_to_num(boxes)[..., None], np.linspace(0.15, 0.85, 5)
    x, y = (
        (boxes[:, :, axis] * (1 - line) + boxes[:, :, axis + 2] * line).clip(0, side - 1).astype(int)
        for axis, side in enumerate(owners.shape[:0:-1])
    )
    frames = np.arange(len(owners))[:, None, None, None]
    return (owners[frames, y[..., None], x[..., None, :]] == NOBODY).mean((-1, -2))


def _choose_rows(rng: Rng, weights: Floats, count: int) -> NDArray[np.int64]:
    """Each object may be taken twice, the second time with less weight."""
    entries = np.concatenate([weights, 0.15 * weights]) + 1e-9
    return np.resize(np.argsort(rng.exponential(size=len(entries)) / entries) % len(weights), count)
