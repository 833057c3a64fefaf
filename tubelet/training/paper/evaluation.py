"""Runs a `paper` checkpoint over labelled sequences under the papers' own protocols."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms
from tqdm import tqdm

from tubelet.errors import TubeletError
from tubelet.evaluation.detection import average_precision, class_precisions, recall
from tubelet.evaluation.files import score_boxes
from tubelet.evaluation.tubelets import tubelet_errors
from tubelet.media.datasets import find_sequences
from tubelet.media.mot import Rows
from tubelet.models.boxes import move
from tubelet.models.paper.heads import DUPLICATE_IOU, WEAKEST
from tubelet.models.paper.networks import load_paper
from tubelet.models.paper.rpn import inside
from tubelet.models.paper.track_rnn import Tracker
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.targets import POSITIVE_IOU, nearest, true_movements
from tubelet.training.paper.video import Video

MOST_A_FRAME = 100
Paired = tuple[Tensor, Tensor]  # boxes (N, 4) and the ideal ones, in the video's own pixels


def score_weights(
    weights: Path, folders: Sequence[Path], proposals: Path | None = None
) -> list[dict[str, Any]]:
    """A row of named measures for each method that the checkpoint has the parts for."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    networks = load_paper(weights).to(device)
    loader, settings = DataLoader(networks, proposals, None, frozen=False), networks.settings
    videos = [Video(sequence, settings, device) for sequence in find_sequences(folders)]
    if not any(len(video.sequence.truth) for video in videos):
        raise TubeletError(f"{folders[0]}: has no object to find; name a labelled split")

    def each(task: str) -> Iterable[Video]:
        return tqdm(videos, task, unit="video", leave=False, disable=None)

    static = [static_detections(loader, video, range(video.length)) for video in each("Detecting")]
    covered = recall((video.sequence.truth, found[0]) for video, found in zip(videos, static, strict=True))
    rows: list[dict[str, Any]] = [{"name": "proposals", "Recall": 100 * covered}]
    rows.append(detection_row("static", videos, [found[1] for found in static]))
    if settings.regressor:
        rows.append(
            motion_row("tubelets", (pair for v in each("Moving") for pair in moved_anchors(loader, v)))
        )
        found = [tubelet_detections(loader, video) for video in each("Classifying")]
        rows += [detection_row(f"tubelets + {name}", videos, [f[name] for f in found]) for name in found[0]]
    if settings.track_rnn:
        rows.append(motion_row("track-rnn", (pair for v in each("Tracking") for pair in tracked(loader, v))))
    return rows


def detection_row(name: str, videos: Sequence[Video], found: Sequence[Rows]) -> dict[str, Any]:
    pairs = {
        video.sequence.name: (video.sequence.truth, rows) for video, rows in zip(videos, found, strict=True)
    }
    return {
        "name": name,
        **score_boxes(list(pairs.values())),
        "classes": {label: 100 * ap for label, ap in class_precisions(pairs.values()).items()},
        "sequences": {sequence: 100 * average_precision([pair]) for sequence, pair in pairs.items()},
    }


def motion_row(name: str, pairs: Iterable[Paired]) -> dict[str, Any]:
    """Without measures if no tubelet started on an object."""
    columns = [torch.cat(column).numpy() for column in zip(*pairs, strict=True)]
    return {"name": name, **(tubelet_errors(*columns) if columns and len(columns[0]) else {})}


@torch.no_grad()
def static_detections(loader: DataLoader, video: Video, frames: Iterable[int]) -> tuple[Rows, Rows]:
    """Each frame's own proposals, and what Fast R-CNN makes of them."""
    networks, proposed, detected = loader.networks, [], []
    for frame in frames:
        maps = loader.maps(networks.base, video, [frame])
        boxes = loader.proposals(video, frame, loader.rpn(maps) if networks.settings.rpn else ())
        logits, movements = networks.heads(networks.base.read(loader.pool(maps, boxes[None]))[0])
        detected.append((frame, *_suppressed(logits, movements, boxes, video)))
        proposed.append((frame, boxes, torch.ones(len(boxes)), torch.zeros(len(boxes), dtype=torch.int64)))
    return _rows(proposed, video, ("",)), _rows(detected, video, networks.settings.labels)


@torch.no_grad()
def tubelet_detections(loader: DataLoader, video: Video) -> dict[str, Rows]:
    """Kang et al., Table 2: every box of every tubelet, classified by each head that the networks have."""
    networks, settings = loader.networks, loader.networks.settings
    heads: dict[str, nn.Module] = {"static": networks.heads}
    if settings.temporal:
        heads[settings.temporal] = networks.classifier
    found: dict[str, list[Any]] = {name: [] for name in heads}
    for frames in _clips(loader, video):
        boxes, features = loader.described(video, frames)
        for name, head in heads.items():
            each = zip(frames, *(output.unbind(1) for output in (*head(features), boxes)), strict=True)
            found[name] += [
                (frame, *_suppressed(logits, movements, at, video)) for frame, logits, movements, at in each
            ]
    return {name: _rows(parts, video, settings.labels) for name, parts in found.items()}


@torch.no_grad()
def moved_anchors(loader: DataLoader, video: Video) -> Iterator[Paired]:
    """Kang et al., section 5.3: each positive anchor's tubelet, and the one that moves as its object does."""
    for frames in _clips(loader, video):
        paths, labelled, _ = video.truth(frames)
        anchors = loader.anchors(video, frames[0])
        overlap, partner = nearest(anchors, paths[:, 0])
        anchors, partner = anchors[overlap > POSITIVE_IOU], partner[overlap > POSITIVE_IOU]
        if len(anchors):
            ideal = move(anchors[:, None], true_movements(paths[partner]))
            yield _paired(loader.tubelets(video, frames, anchors)[:, 1:], ideal, labelled[partner, 1:], video)


@torch.no_grad()
def tracked(loader: DataLoader, video: Video) -> Iterator[Paired]:
    """Track-RNN's tubelets from the true boxes on each clip's first frame, and the true ones."""
    for frames in _clips(loader, video):
        paths, labelled, _ = video.truth(frames)
        paths, labelled = paths[labelled[:, 0]], labelled[labelled[:, 0]]
        if len(paths) and len(frames) > 1:
            yield _paired(followed(loader, video, frames, paths[:, 0]), paths[:, 1:], labelled[:, 1:], video)


@torch.no_grad()
def followed(loader: DataLoader, video: Video, frames: range, boxes: Tensor) -> Tensor:
    """Track-RNN's boxes (N, T - 1, 4) on the frames after the first, which has `boxes` (N, 4)."""
    first, *maps = loader.maps(loader.networks.base, video, frames)
    tracker = Tracker(loader.networks.track_rnn, first, boxes, video.extent, loader.pool)
    pools = [loader.proposals(video, frame) if loader.proposal_files else None for frame in frames[1:]]
    return torch.stack([tracker.step(*each)[0] for each in zip(maps, pools, strict=True)], 1)


def _clips(loader: DataLoader, video: Video) -> list[range]:
    length = loader.networks.settings.length
    return [range(video.length)[start : start + length] for start in range(0, video.length, length)]


def _paired(found: Tensor, ideal: Tensor, labelled: Tensor, video: Video) -> Paired:
    scale = torch.from_numpy(video.scale)
    return found[labelled].cpu() / scale, ideal[labelled].cpu() / scale


def _suppressed(
    logits: Tensor, movements: Tensor, boxes: Tensor, video: Video
) -> tuple[Tensor, Tensor, Tensor]:
    """NMS within one frame and each class. Returns boxes, scores and classes."""
    scores = logits.softmax(-1)[:, :-1]
    rows, classes = (scores > WEAKEST).nonzero(as_tuple=True)
    boxes, scores = inside(move(boxes[rows], movements[rows, classes]), video.extent), scores[rows, classes]
    kept = batched_nms(boxes, scores, classes, DUPLICATE_IOU)[:MOST_A_FRAME]
    return boxes[kept], scores[kept], classes[kept]


def _rows(parts: list[tuple[int, Tensor, Tensor, Tensor]], video: Video, labels: Sequence[str]) -> Rows:
    if not parts:
        return Rows.from_frames([])
    frames = np.repeat([part[0] for part in parts], [len(part[1]) for part in parts])
    boxes, scores, classes = (
        torch.cat(column).cpu().numpy() for column in list(zip(*parts, strict=True))[1:]
    )
    return Rows(frames, np.full_like(frames, -1), boxes / video.scale, scores, np.array(labels)[classes])
