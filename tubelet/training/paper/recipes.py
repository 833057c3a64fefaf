"""What a step of each stage trains on, and its losses."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from tubelet.errors import TubeletError
from tubelet.models.boxes import encode, iou
from tubelet.models.paper.heads import DELTA_STD
from tubelet.models.paper.track_rnn import around, remember
from tubelet.training.paper import targets
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.targets import POSITIVE_IOU, nearest, sample, smooth_l1
from tubelet.training.paper.video import Video

FOREGROUND_SHARE = 0.25  # Fast R-CNN's
RPN_PRIORS, RPN_POSITIVE_IOU, RPN_NEGATIVE_IOU = 256, 0.7, 0.3  # Faster R-CNN's
Losses = dict[str, Tensor]


class Recipe(ABC):
    """A step's losses are the mean of `samples` examples', each from a video of its own."""

    samples = 2
    span = 1  # frames over which an example's object must be labelled

    def __init__(self, loader: DataLoader, videos: list[Video], batch: int) -> None:
        """batch: the boxes, tubelets or candidates of a step."""
        self.loader, self.networks = loader, loader.networks
        self.each = max(batch // self.samples, 1)
        self.videos = [video for video in videos if len(targets.runs(video.sequence.truth, self.span))]
        if not self.videos:
            raise TubeletError(f"no object is labelled in {self.span} frames running; give longer sequences")

    def losses(self, random: Generator) -> Losses:
        examples = []
        for _ in range(self.samples):
            video = self.videos[random.integers(len(self.videos))]
            truth = video.sequence.truth
            row = random.choice(targets.runs(truth, self.span)[:, 0])
            examples.append(self._example(video, int(truth.frames[row]), int(truth.ids[row]), random))
        return {name: torch.stack([each[name] for each in examples]).mean() for name in examples[0]}

    @abstractmethod
    def trained(self) -> list[nn.Module]: ...

    @abstractmethod
    def _example(self, video: Video, frame: int, track: int, random: Generator) -> Losses:
        """The object `track` is labelled for `span` frames from `frame` on."""


class DetectorRecipe(Recipe):
    """Fast R-CNN, with the RPN trained beside it on the same feature map."""

    def trained(self) -> list[nn.Module]:
        networks = self.networks
        return [networks.base, networks.heads, *([networks.rpn] if networks.settings.rpn else [])]

    def _example(self, video: Video, frame: int, track: int, random: Generator) -> Losses:
        networks, truth = self.networks, video.truth(frame)
        maps = self.loader.maps(networks.base, video, [frame])
        losses = self._rpn_losses(maps, truth.boxes, random) if networks.settings.rpn else {}
        boxes = torch.cat([self.loader.proposals(video, frame, maps[0]), truth.boxes])
        positive = nearest(boxes, truth.boxes)[0] > POSITIVE_IOU
        boxes = boxes[sample(positive, ~positive, self.each, FOREGROUND_SHARE, random)]
        logits, movements = networks.heads(networks.base.describe(maps, boxes[None])[0])
        classes, refinement = targets.detection_losses(logits, movements, boxes, truth) / len(boxes)
        return {"class": classes, "box": refinement, **losses}

    def _rpn_losses(self, maps: Tensor, true_boxes: Tensor, random: Generator) -> Losses:
        priors, logits, movements = self.networks.rpn(maps)
        overlap, partner = nearest(priors, true_boxes)
        positive = overlap > RPN_POSITIVE_IOU
        positive[nearest(true_boxes, priors)[1].clamp(max=len(priors) - 1)] = True
        rows = sample(positive, ~positive & (overlap < RPN_NEGATIVE_IOU), RPN_PRIORS, 0.5, random)
        objects = rows[positive[rows]]
        errors = movements[0, objects] - encode(priors[objects], true_boxes[partner[objects]])
        return {
            "objectness": functional.binary_cross_entropy_with_logits(
                logits[0, rows], positive[rows].float()
            ),
            "proposal": smooth_l1(9 * errors) / 9 / len(rows),  # Faster R-CNN's narrower quadratic part
        }


class TpnRecipe(Recipe):
    """Kang et al., section 3.3."""

    def __init__(self, loader: DataLoader, videos: list[Video], batch: int) -> None:
        self.span = loader.networks.settings.window
        super().__init__(loader, videos, batch)
        self._locations = self.networks.settings.targets == "location"
        truths = [video.sequence.truth for video in self.videos]
        paths = np.concatenate([truth.boxes[targets.runs(truth, self.span)] for truth in truths])
        movements = targets.true_movements(torch.from_numpy(paths))
        # A location target also undoes its anchor's own error.
        variance = movements.var(0, correction=0) + self._locations * torch.tensor(DELTA_STD) ** 2
        self.networks.tpn.mean.copy_(movements.mean(0))
        self.networks.tpn.std.copy_(variance.sqrt().clamp(min=1e-3))

    def trained(self) -> list[nn.Module]:
        return [self.networks.tpn]

    def _example(self, video: Video, frame: int, track: int, random: Generator) -> Losses:
        tpn, frames = self.networks.tpn, range(frame, frame + self.span)
        paths, labelled = video.paths(frames)
        anchors = torch.cat([self.loader.anchors(video, frame), paths[:, 0]])
        overlap, partner = nearest(anchors, paths[:, 0])
        usable = (overlap > POSITIVE_IOU) & labelled.all(1)[partner]
        usable[-len(paths) :] = labelled.all(1)
        partner[-len(paths) :] = torch.arange(len(paths))
        rows = sample(usable, torch.zeros_like(usable), self.each, 1.0, random)
        anchors, paths = anchors[rows], paths[partner[rows]]
        wanted = encode(anchors[:, None], paths[:, 1:]) if self._locations else targets.true_movements(paths)
        normalised = (wanted - tpn.mean) / tpn.std  # Eq. 4
        errors = tpn(self.loader.maps(tpn.backbone, video, frames), anchors) - normalised
        return {"movement": smooth_l1(errors) / len(anchors)}  # Eq. 5


class LstmRecipe(Recipe):
    """Kang et al., section 5.4. The TPN and the classifier's CNN stay as they are."""

    samples = 4

    def trained(self) -> list[nn.Module]:
        return [self.networks.classifier]

    def _example(self, video: Video, frame: int, track: int, random: Generator) -> Losses:
        length = self.networks.settings.length
        if self.loader.frozen:
            frame -= frame % length  # the clips of a run over the whole video, so that few are kept
        frames = range(frame, min(frame + length, video.length))
        anchors = self.loader.anchors(video, frame)
        if not len(anchors):
            anchors = functional.pad(video.extent, (2, 0))[None]
        positive = nearest(anchors, video.truth(frame).boxes)[0] > POSITIVE_IOU
        rows = sample(positive, ~positive, self.each, FOREGROUND_SHARE, random)
        boxes, features = self.loader.described(video, frames, anchors, rows)
        # cuDNN's LSTM may take FP16 for any autocast, in which gradients of weights this small vanish.
        with torch.autocast("cuda", enabled=False):
            logits, movements = self.networks.classifier(features)
        each = [
            targets.detection_losses(logits[:, t], movements[:, t], boxes[:, t], video.truth(frame))
            for t, frame in enumerate(frames)
        ]
        classes, refinement = torch.stack(each).mean(0) / len(boxes)
        return {"class": classes, "box": refinement}


class TrackRnnRecipe(Recipe):
    """Fang, section 3.5: one trajectory a step, regressing each candidate's IoU."""

    samples = 1

    def __init__(self, loader: DataLoader, videos: list[Video], batch: int) -> None:
        self.span = loader.networks.settings.length + 1  # the first frame gives the state
        super().__init__(loader, videos, batch)

    def trained(self) -> list[nn.Module]:
        return [self.networks.track_rnn]

    def _example(self, video: Video, frame: int, track: int, random: Generator) -> Losses:
        network, frames = self.networks.track_rnn, range(frame, frame + self.span)
        path = video.paths(frames)[0][video.truth(frame).ids == track]
        maps = self.loader.maps(self.networks.base, video, frames)
        state, errors = network.start(maps[0], path[:, 0]), []
        for t in range(1, self.span):
            box = path[:, t]
            candidates = around(
                box, torch.cat([self.loader.proposals(video, frames[t], maps[t]), box]), self.each
            )
            wanted = iou(box[:, None], candidates) * ~targets.occluded(box[0], video.truth(frames[t]).boxes)
            scores, states = network(maps[t], candidates, state)
            state = remember(wanted, states, state)[2]
            errors.append(functional.mse_loss(scores, wanted))
        return {"iou": torch.stack(errors).mean()}
