"""`tubelet train --from-video`: adapts the networks to unlabelled video, from the detector's output."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from tubelet.api import track
from tubelet.boxes import paired_iou
from tubelet.bundles.bundle import SHIPPED
from tubelet.bundles.manifest import WEIGHTS
from tubelet.bundles.program import run_steps
from tubelet.engine.engine import Engine
from tubelet.errors import TubeletError
from tubelet.evaluation.tubelets import LENGTH, true_tubelets
from tubelet.media.mot import Rows
from tubelet.media.reader import open_source
from tubelet.models.fast.networks import Networks, advance_steps, save_networks, seed_steps
from tubelet.models.fast.trunk import MEAN, STD
from tubelet.models.resize import Resize
from tubelet.models.table import Options
from tubelet.training.dataset import Dataset, Sequence
from tubelet.training.follower import FollowerSchedule, train_follower
from tubelet.training.loop import open_run
from tubelet.training.sources import STILLS_A_VIDEO, VIDEOS, mix, still, stored
from tubelet.training.start import load_start

FRAMES, MOST_FRAMES = 300, 3000  # taken from each video, and from all: a frame takes 1.2 MB to train on
STEPS, BATCH, RATE = 200, 36, 2e-4


@dataclass(frozen=True)
class Adaptation:
    weights: Path
    unseen: str  # the clip that was kept out of training
    before: float  # the mean IoU of its tubelets with the model-labelled ones
    after: float


def adapt(
    folder: Path,
    run: Path,
    engine: Engine,
    *,
    detector: str = "",
    start: Path | None = None,
    steps: int | None = None,
    batch: int | None = None,
    frames: int | None = None,
    seed: int = 0,
) -> Adaptation:
    """`engine` makes the labels. The last video is kept out or, if it is the only one, its last third.

    detector: describes the engine's, so that labels which another one left in `run` are not used.
    """
    videos = sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in VIDEOS)
    if not videos:
        raise TubeletError(f"{folder}: not a folder with videos in it ({', '.join(sorted(VIDEOS))})")
    frames = frames or min(FRAMES, MOST_FRAMES // len(videos))
    if not 3 * LENGTH <= frames <= MOST_FRAMES // len(videos):
        raise TubeletError(
            f"{folder}: {len(videos)} videos of {frames} frames; take at least {3 * LENGTH} frames "
            f"from each, and at most {MOST_FRAMES} in all"
        )
    networks = load_start(start or SHIPPED / WEIGHTS)
    open_run(run)
    clips = [_labelled(video, frames, engine, detector, run) for video in videos]
    name, (last, labels) = videos[-1].name, clips.pop()
    unseen = _part(last, labels, 0 if clips else len(last.images) * 2 // 3, len(last.images))
    if not clips:
        name, clips = f"the last third of {name}", [_part(last, labels, 0, len(last.images) * 2 // 3)]
    moving = [sequence for sequence, labels in clips if len(labels)]
    if not moving:
        raise TubeletError(
            f"{folder}: the detector found nothing to train on; give clips with objects in them"
        )
    before = _mean_iou(networks, *unseen)
    if np.isnan(before):
        raise TubeletError(
            f"{name}: no object stays for {LENGTH} of its {len(unseen[0].images)} frames, so no gain could "
            "be measured on it; add a longer clip with objects in it, named so that it comes last"
        )

    stills = [
        still(i)
        for sequence in moving
        for i in sequence.images[:: len(sequence.images) // STILLS_A_VIDEO + 1]
    ]
    dataset = Dataset(mix(moving, stills, seed), seed)
    train_follower(networks, dataset, FollowerSchedule(steps or STEPS, RATE, seed, batch or BATCH), run)
    save_networks(networks, run / WEIGHTS)
    return Adaptation(run / WEIGHTS, name, before, _mean_iou(networks, *unseen))


def _labelled(video: Path, frames: int, engine: Engine, detector: str, run: Path) -> tuple[Sequence, Rows]:
    """The labels' boxes run from 0 to 1. They are kept in `run`, so that a resumed one need not detect."""
    facts = video.resolve(), video.stat().st_size, video.stat().st_mtime_ns, frames, detector
    kept = run / f"labels-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}.npz"
    if not kept.exists():
        with closing(track(video, engine=engine, mode="clip", every=1)) as tracked:
            found = Rows.from_frames(tqdm(islice(tracked, frames), video.name, frames, disable=None))
        np.savez(run / "partial.npz", **vars(found))
        (run / "partial.npz").replace(kept)
    source = open_source(video)
    with closing(source.pictures()) as pictures, np.load(kept) as columns:
        images = [stored(picture.image) for picture in islice(pictures, frames)]
        size = np.array([source.width, source.height] * 2, np.float32)
        labels = Rows(**{**columns, "boxes": columns["boxes"] / size})
    return _sequence(images, labels, source.frame_rate), labels


def _sequence(images: list[np.ndarray], labels: Rows, frame_rate: float) -> Sequence:
    return Sequence(images, labels.frames, labels.ids, labels.boxes, frame_rate, len(labels) ** 0.5)


def _part(sequence: Sequence, labels: Rows, first: int, end: int) -> tuple[Sequence, Rows]:
    labels = labels[(labels.frames >= first) & (labels.frames < end)]
    labels = Rows(**{**vars(labels), "frames": labels.frames - first})
    return _sequence(list(sequence.images[first:end]), labels, sequence.frame_rate), labels


@torch.inference_mode()
def _mean_iou(networks: Networks, sequence: Sequence, labels: Rows) -> float:
    size = networks.settings.height, networks.settings.width
    stages, shrink = networks.eval().stages(*size), Resize("rgb", size=size, mean=[MEAN] * 3, std=[STD] * 3)
    overlaps: list[float] = []
    for first in range(0, len(sequence.images), LENGTH):
        truth = true_tubelets(labels, first) * np.array(size[::-1] * 2, np.float32)
        tensors = {
            "boxes": torch.from_numpy(truth[None, :, 0]),
            "options": torch.zeros(1, len(Options._fields)),
        }
        for age in range(LENGTH if len(truth) else 0):
            (tensors["features"],) = networks.trunk(
                *shrink(torch.from_numpy(sequence.images[first + age])[None])
            )
            tensors = run_steps(advance_steps() if age else seed_steps(), stages, tensors)
            overlaps += paired_iou(tensors["boxes"][0].numpy(), truth[:, age]).tolist() if age else []
    return float(np.mean(overlaps)) if overlaps else np.nan
