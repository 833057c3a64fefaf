"""Finds training material in folders: labelled sequences, stills and unlabelled video."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError
from tubelet.media.mot import read_sequence
from tubelet.media.text import numbered_lines
from tubelet.training.backdrops import backdrop
from tubelet.training.dataset import HEIGHT, WIDTH, Sequence

IMAGES = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}
VIDEOS = {".mp4", ".mov", ".mkv", ".avi", ".webm"}
# The shares of clips that start from each kind of material, where all are present.
SEQUENCE_SHARE, STILL_SHARE, GENERATED_SHARE = 0.45, 0.35, 0.2
GENERATED = 160
STILLS_A_VIDEO = 24


def gather(folders: Collection[Path], seed: int) -> list[Sequence]:
    """Everything below `folders`, and generated backdrops."""
    sequences: list[Path] = []
    files: list[Path] = []
    for folder in folders:
        found = sorted(path.parent for path in folder.rglob("seqinfo.ini"))
        loose = [p for p in sorted(folder.rglob("*")) if p.suffix.lower() in IMAGES | VIDEOS]
        loose = [p for p in loose if not set(found) & set(p.parents) and not p.name.startswith(".")]
        if not found and not loose:
            raise TubeletError(f"{folder}: not a folder with MOTChallenge sequences, images or videos in it")
        sequences += found
        files += loose
    with ThreadPoolExecutor() as pool:
        moving, stills = pool.map(_sequence, sequences), pool.map(_stills, files)
        return mix(list(moving), [sequence for sequences in stills for sequence in sequences], seed)


def mix(moving: list[Sequence], stills: list[Sequence], seed: int) -> list[Sequence]:
    """Adds generated backdrops, and gives each kind its share of the clips."""
    with ThreadPoolExecutor() as pool:
        generated = [
            still(image) for image in pool.map(backdrop, np.random.default_rng(seed).spawn(GENERATED))
        ]
    return [
        *_share(moving, SEQUENCE_SHARE),
        *_share(stills, STILL_SHARE),
        *_share(generated, GENERATED_SHARE),
    ]


def _share(sequences: list[Sequence], share: float) -> list[Sequence]:
    total = sum(sequence.weight for sequence in sequences)
    return [replace(sequence, weight=share * sequence.weight / total) for sequence in sequences]


def _sequence(folder: Path) -> Sequence:
    sequence = read_sequence(folder)
    images = list(read_images(sequence.source))
    truth = sequence.truth
    if not len(truth) or truth.frames.max() >= len(images):
        raise TubeletError(f"{folder}: gt.txt is empty or labels more than the {len(images)} frames found")
    size = sequence.width, sequence.height
    boxes = (truth.boxes / (size * 2)).astype(np.float32)
    return Sequence(images, truth.frames, truth.ids, boxes, sequence.frame_rate, len(truth) ** 0.5)


def _stills(path: Path) -> list[Sequence]:
    if path.suffix.lower() in VIDEOS:
        count = cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT)
        return [still(image) for image in read_images(path, max(1, int(count) // STILLS_A_VIDEO))]
    return [still(next(read_images(path)), _yolo_boxes(path.parent.parent / "labels" / f"{path.stem}.txt"))]


def still(image: NDArray[np.uint8], boxes: NDArray[np.float32] | None = None) -> Sequence:
    # A cluttered picture teaches more than a bare wall does.
    weight = 1 + min(float(np.abs(np.diff(image[::4, ::4, 1].astype(int))).mean()), 12)
    if boxes is None:
        return Sequence([image], weight=weight)
    return Sequence([image], np.zeros(len(boxes), np.int64), np.arange(len(boxes)), boxes, weight=weight)


def _yolo_boxes(path: Path) -> NDArray[np.float32] | None:
    if not path.exists():
        return None
    boxes = []
    for number, line in numbered_lines(path):
        try:
            _, x, y, w, h = map(float, line.split())
        except ValueError:
            raise TubeletError(f"{path}: line {number} should be: class, x, y, width, height") from None
        if min(w, h) > 0.02:
            boxes.append([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
    return np.array(boxes, np.float32).reshape(-1, 4)


def read_images(source: Path, step: int = 1) -> Iterator[NDArray[np.uint8]]:
    # OpenCV, not the engine's reader: training machines often have no PyAV, and times do not matter here.
    if not source.is_dir() and source.suffix.lower() not in IMAGES:
        video, count = cv2.VideoCapture(str(source)), 0
        while video.grab():
            if count % step == 0:
                yield _decoded(video.retrieve()[1], source)
            count += 1
        if not count:
            raise TubeletError(f"{source}: not a video that can be read; remove it from the training data")
    else:
        paths = [p for p in source.iterdir() if p.suffix.lower() in IMAGES] if source.is_dir() else [source]
        for path in sorted(paths, key=lambda p: (len(p.stem), p.stem)):
            yield _decoded(cv2.imread(str(path)), path)


def _decoded(bgr: cv2.typing.MatLike | None, path: Path) -> NDArray[np.uint8]:
    if bgr is None:
        raise TubeletError(f"{path}: not an image that can be read; remove it from the training data")
    return np.ascontiguousarray(stored(bgr)[..., ::-1])


def stored(image: cv2.typing.MatLike) -> NDArray[np.uint8]:
    """At the dataset's size."""
    method = cv2.INTER_AREA if image.shape[1] > WIDTH else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (WIDTH, HEIGHT), interpolation=method), np.uint8)
