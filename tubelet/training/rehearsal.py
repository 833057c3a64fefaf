"""Runs the whole tracker over labelled video, and keeps what it had to decide beside the right answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from tubelet.engine.backends.torch import TorchBackend
from tubelet.engine.engine import Engine
from tubelet.engine.options import Mode
from tubelet.engine.stream import Stream
from tubelet.media.detections import DetectionFile
from tubelet.models.boxes import iou
from tubelet.models.fast import pipeline as fast
from tubelet.models.table import read_life, read_window, take
from tubelet.training.library import HEIGHT, WIDTH, Reel

# Mode, frames from keyframe to keyframe, and the stride through the video, which stands in for slow cameras.
PLAYS: tuple[tuple[Mode, int, int], ...] = (
    ("clip", 8, 1),
    ("clip", 8, 2),
    ("clip", 12, 1),
    ("clip", 4, 2),
    ("clip", 1, 3),
    ("live", 8, 1),
    ("live", 8, 2),
    ("live", 2, 2),
)
MIN_SCORES = (0.9, 0.97, 0.99, 0.995)
SAME, APART = 0.5, 0.2  # the IoUs at which a box is on an object, and clearly off it


@dataclass
class Takes:
    """Each entry is a tuple of tensors with one row an example."""

    pairs: list[tuple[Tensor, ...]] = field(default_factory=list)  # clues, and whether they are one object
    # By their number of frames: window, life, options, and true boxes, or zeros where there is none.
    tubelets: dict[int, list[tuple[Tensor, ...]]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class _Play:
    stream: Stream
    stride: int
    detections: DetectionFile
    frames: list[int] = field(default_factory=list)  # those pushed so far


class _Once(nn.Module):
    """A stage whose answer all the plays of a frame share."""

    def __init__(self, stage: nn.Module) -> None:
        super().__init__()
        self.stage = stage
        self.answer: tuple[Tensor, ...] | None = None

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if self.answer is None:
            self.answer = self.stage(*inputs)
        return self.answer


class _Observer:
    """Its methods are forward hooks. Boxes are in pixels of the trunk's input."""

    truth: Tensor  # (frames, objects, 4)
    frames: list[int]

    def __init__(self) -> None:
        self.takes = Takes()

    def compared(self, stage: nn.Module, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> None:
        _, _, _, life, sighting, _, backward, *_ = inputs
        shortlist, clues, _ = outputs
        then = torch.tensor(self.frames)[(-1 - read_life(life).unseen[0].long()).clamp(min=-len(self.frames))]
        overlap, objects = iou(sighting[0, :, None, :4], self.truth[then]).max(-1)
        found = take(backward[:, :, -1, :4], shortlist.clamp(min=0))[0]
        now = iou(found[:, :, None], self.truth[self.frames[-1]])
        own = now.take_along_dim(objects[:, None, None], -1)[..., 0]
        # A detection that is on nothing labelled may still be a poor box of the track's own object.
        labelled = (self.truth[self.frames[-1], objects, 2] > 0)[:, None]
        clear = (now.amax(-1) > SAME) | (labelled & (own < APART))
        known = (overlap > SAME)[:, None] & (shortlist[0] >= 0) & clear
        self.takes.pairs.append((clues[0][known], ((own > SAME) & (own >= now.amax(-1)))[known].float()))

    def reported(self, stage: nn.Module, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> None:
        window, life, _, options, _ = inputs
        boxes, trail = read_window(window[0])
        truth = self.truth[self.frames[-boxes.shape[1] :]]
        overlap, objects = iou(boxes[:, :, None], truth).max(-1)
        anchored = (trail.score > 0) & (overlap > SAME)
        # Each frame belongs to the object of the nearest detection. Unlabelled things teach nothing.
        frames = torch.arange(boxes.shape[1])
        nearest = ((frames[:, None] - frames).abs() + 1000 * ~anchored[:, None]).argmin(-1)
        rows = anchored.any(1) & (read_life(life).hits[0] > 0)
        example = (
            window[0],
            life[0],
            options.expand(len(rows), -1),
            truth[frames, objects.gather(1, nearest)],
        )
        self.takes.tubelets[len(frames)].append(tuple(each[rows] for each in example))


def rehearse(networks: fast.Networks, reels: Sequence[Reel], seed: int) -> Takes:
    """Plays each reel that has detections in each of the ways of `PLAYS`, forwards and backwards."""
    settings, observer, random = networks.settings, _Observer(), np.random.default_rng(seed)
    pipeline = fast.pipeline(settings, networks.cpu().eval(), nn.Identity())
    shared = {name: _Once(pipeline.stages[name].module) for name in ("shrink_rgb", "trunk")}
    pipeline.stages.update(
        {name: replace(pipeline.stages[name], module=once) for name, once in shared.items()}
    )
    pipeline.stages["compare"].module.register_forward_hook(observer.compared)
    pipeline.stages["report_clip"].module.register_forward_hook(observer.reported)
    engine = Engine(backend=TorchBackend(pipeline))
    passes = [(reel, way) for reel in reels if reel.detections for way in (1, -1)]
    for reel, way in tqdm(passes, "rehearsal", unit="pass", disable=None):
        observer.truth = _true_boxes(reel) * torch.tensor([settings.width, settings.height] * 2)
        scale = np.tile(np.divide((WIDTH, HEIGHT), reel.size), 2)
        plays = _cast(engine, reel, random)
        for count, frame in enumerate(range(len(reel.images))[::way]):
            for once in shared.values():
                once.answer = None
            for play in (play for play in plays if count % play.stride == 0):
                play.frames.append(frame)
                observer.frames, found = play.frames, play.detections.on_frame(frame)
                found = replace(found, boxes=found.boxes * scale)
                play.stream.push(reel.images[frame], time=count / reel.frame_rate, detections=found)
    return observer.takes


def _cast(engine: Engine, reel: Reel, random: np.random.Generator) -> list[_Play]:
    files, plays = [DetectionFile(path, engine.labels) for path in reel.detections], []
    for mode, every, stride in PLAYS:
        file = files[random.integers(len(files))]
        min_score = float(random.choice(MIN_SCORES))
        plays.append(
            _Play(engine.stream(mode=mode, every=every, min_score=min_score, detector=False), stride, file)
        )
    return plays


def _true_boxes(reel: Reel) -> Tensor:
    ids, columns = np.unique(reel.ids, return_inverse=True)
    boxes = np.zeros((len(reel.images), len(ids), 4), np.float32)
    boxes[reel.frames, columns] = reel.boxes
    return torch.from_numpy(boxes)
