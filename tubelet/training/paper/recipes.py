"""What a step of each stage trains on, and its losses."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from tubelet.errors import TubeletError
from tubelet.models.boxes import encode, iou, move
from tubelet.models.paper.heads import DELTA_STD
from tubelet.models.paper.track_rnn import around, remember
from tubelet.training.paper import targets
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.targets import POSITIVE_IOU, nearest, sample, scatter, smooth_l1
from tubelet.training.paper.video import Truth, Video

FOREGROUND_SHARE = 0.25  # Fast R-CNN's
RPN_PRIORS, RPN_POSITIVE_IOU, RPN_NEGATIVE_IOU = 256, 0.7, 0.3  # Faster R-CNN's
GENERATED_SHARE, FASTEST = 0.6, 3  # of the examples, and the most that a real sequence is sped up beside them
ANCHOR_SPREAD, CANDIDATE_SPREAD = (0.07, 0.07, 0.07, 0.07), (0.12, 0.12, 0.05, 0.05)
FAR_CANDIDATES, FAR_SPREAD = 8, (0.5, 0.5, 0.2, 0.2)  # one in so many
FIRST_BOX_SPREAD = (0.15, 0.15, 0.1, 0.1)
MEASURED_WINDOWS = 1000  # for Eq. 4
SMOOTH_BELOW = 0.15  # fast clips widen Eq. 4's deviations, until Eq. 6 would hardly punish a usual error
PANNED_STD = 0.04  # the least of Eq. 4's deviations, where panning moves objects that stand still
Losses = dict[str, Tensor]


class Recipe(ABC):
    """A step draws examples, each from a video of its own."""

    examples = 2

    def __init__(self, loader: DataLoader, videos: list[Video], batch: int, examples: int | None) -> None:
        """batch: the boxes, tubelets or candidates of a step."""
        self.loader, self.networks, self.examples = loader, loader.networks, examples or self.examples
        self.each = max(batch // self.examples, 1)
        spans = {video: min(self.span, video.length) if video.generated else self.span for video in videos}
        starts = {video: targets.starts(video.sequence.truth, spans[video]) for video in videos}
        self._starts = {v: frames for v, frames in starts.items() if len(frames) and spans[v] >= self.least}
        self._videos, generated = list(self._starts), np.array([video.generated for video in self._starts])
        if not self._videos:
            raise TubeletError(f"no object is labelled in {self.span} frames running; give longer sequences")
        self.augmented = bool(generated.any())
        if not self.augmented and any(video.generated for video in videos):
            raise TubeletError(f"--clips: none has an object in {self.least} frames running; leave it out")
        weights = np.sqrt([len(frames) for frames in self._starts.values()])
        for kind, share in ((generated, GENERATED_SHARE), (~generated, 1 - GENERATED_SHARE)):
            weights[kind] *= share / max(weights[kind].sum(), 1)
        self._shares = weights.cumsum()

    @property
    def span(self) -> int:
        """The frames of an example."""
        return 1

    @property
    def least(self) -> int:
        """The frames that will do, in a generated clip."""
        return self.span

    @abstractmethod
    def trained(self) -> list[nn.Module]: ...

    @abstractmethod
    def losses(self, random: Generator) -> Losses: ...

    def _draw(self, random: Generator) -> tuple[Video, int]:
        """A video, and a frame from which an object is labelled for the span."""
        video = self._videos[np.searchsorted(self._shares, random.uniform(0, self._shares[-1]))]
        return video, int(self._starts[video][random.integers(len(self._starts[video]))])

    def _draw_frames(self, random: Generator) -> tuple[Video, range, Truth]:
        """Some object is labelled in all. Beside generated clips, videos also play backwards and faster."""
        video, first = self._draw(random)
        fastest = random.integers(FASTEST) + 1 if self.augmented and not video.generated else 1
        for speed in range(fastest, 0, -1):
            frames = range(first, first + speed * min(self.span, video.length), speed)
            frames = frames[::-1] if self.augmented and random.random() < 0.5 else frames
            if (truth := video.truth(frames)).labelled.all(1).any():
                break
        return video, frames, truth


class DetectorRecipe(Recipe):
    """Fast R-CNN, with the RPN trained beside it on the same feature map."""

    def trained(self) -> list[nn.Module]:
        networks = self.networks
        return [networks.base, networks.heads, *([networks.rpn] if networks.settings.rpn else [])]

    def losses(self, random: Generator) -> Losses:
        networks, loader, examples, proposing = self.networks, self.loader, [], []
        for video, frame in (self._draw(random) for _ in range(self.examples)):
            maps, truth = loader.maps(networks.base, video, [frame]), video.truth([frame])
            outputs, true_boxes = loader.rpn(maps) if networks.settings.rpn else (), truth.boxes[:, 0]
            proposing += [_rpn_losses(outputs, true_boxes, random)] if outputs else []
            boxes = torch.cat([loader.proposals(video, frame, outputs), true_boxes])
            boxes = boxes[_mixed(boxes, true_boxes, self.each, random)]
            examples.append((loader.pool(maps, boxes[None])[0], *targets.wanted(boxes[:, None], truth)))
        pooled, classes, movements = map(torch.cat, zip(*examples, strict=True))
        logits, found = networks.heads(networks.base.read(pooled[:, None]))
        losses = targets.detection_losses(logits, found, classes, movements)
        return losses | (_mean(proposing) if proposing else {})


class TpnRecipe(Recipe):
    """Kang et al., section 3.3."""

    def __init__(self, loader: DataLoader, videos: list[Video], batch: int, examples: int | None) -> None:
        super().__init__(loader, videos, batch, examples)
        self._locations, random = self.networks.settings.targets == "location", np.random.default_rng(0)
        paths = [self._paths(self._draw_frames(random)[2], 1, random) for _ in range(MEASURED_WINDOWS)]
        movements = targets.true_movements(torch.cat(paths))
        # A location target also undoes its anchor's own error.
        variance = movements.var(0) + self._locations * movements.new_tensor(DELTA_STD) ** 2
        least = PANNED_STD if self.augmented else 1e-3
        self.networks.tpn.normalise(movements.mean(0), variance.sqrt().clamp(min=least))

    @property
    def span(self) -> int:
        return self.networks.settings.window

    def trained(self) -> list[nn.Module]:
        return [self.networks.tpn]

    def losses(self, random: Generator) -> Losses:
        tpn, examples = self.networks.tpn, []
        for video, frames, truth in (self._draw_frames(random) for _ in range(self.examples)):
            anchors, paths = self._anchors(video, frames[0], truth, random)
            origins = anchors if self._locations else paths[:, 0]
            views = anchors[:, None].expand_as(paths)
            if self.augmented:
                views, paths = targets.panned(anchors, paths, tpn.backbone.stride, random)
            pooled = self.loader.pool(self.loader.maps(tpn.backbone, video, frames), views.transpose(0, 1))
            examples.append((pooled.transpose(0, 1), encode(origins[:, None], paths[:, 1:])))
        pooled, wanted = map(torch.cat, zip(*examples, strict=True))
        errors = tpn(pooled) - (wanted - tpn.mean) / tpn.std  # Eq. 4
        return {"movement": smooth_l1(errors, SMOOTH_BELOW if self.augmented else 1) / len(errors)}  # Eq. 5

    def _anchors(self, video: Video, frame: int, truth: Truth, random: Generator) -> tuple[Tensor, Tensor]:
        """Positive anchors (N, 4), and their objects' boxes (N, window, 4)."""
        if self.augmented:  # no detector knows the generated objects
            paths = self._paths(truth, self.each, random)
            return scatter(paths[:, 0], ANCHOR_SPREAD, random), paths
        whole = truth.labelled.all(1)
        anchors = torch.cat([self.loader.anchors(video, frame), truth.boxes[whole, 0]])
        overlap, partner = nearest(anchors, truth.boxes[:, 0])
        partner[-int(whole.sum()) :] = whole.nonzero()[:, 0]
        usable = (overlap > POSITIVE_IOU) & whole[partner]
        usable[-int(whole.sum()) :] = True
        rows = sample(usable, torch.zeros_like(usable), self.each, 1.0, random)
        return anchors[rows], truth.boxes[partner[rows]]

    @staticmethod
    def _paths(truth: Truth, count: int, random: Generator) -> Tensor:
        paths = truth.boxes[truth.labelled.all(1)]
        return paths[random.integers(len(paths), size=count)]


class LstmRecipe(Recipe):
    """Kang et al., section 5.4. The TPN and the classifier's CNN stay as they are."""

    examples = 4

    def trained(self) -> list[nn.Module]:
        return [self.networks.classifier]

    def losses(self, random: Generator) -> Losses:
        by_length: dict[int, list[tuple[Tensor, ...]]] = {}
        for _ in range(self.examples):
            example = self._example(*self._draw(random), random)
            by_length.setdefault(example[0].shape[1], []).append(example)
        parts = []
        for examples in by_length.values():
            features, classes, movements = map(torch.cat, zip(*examples, strict=True))
            # cuDNN's LSTM may take FP16 for any autocast, in which gradients of weights this small vanish.
            with torch.autocast("cuda", enabled=False):
                logits, found = self.networks.classifier(features)
            parts += [targets.detection_losses(logits, found, classes, movements)] * len(examples)
        return _mean(parts)

    def _example(self, video: Video, frame: int, random: Generator) -> tuple[Tensor, ...]:
        length = self.networks.settings.length
        if self.loader.frozen:
            frame -= frame % length  # the clips of a run over the whole video, so that few are kept
        truth = video.truth(frames := range(frame, min(frame + length, video.length)))
        boxes, features = self.loader.described(
            video, frames, lambda anchors: _mixed(anchors, truth.boxes[:, 0], self.each, random)
        )
        return features, *targets.wanted(boxes, truth)


class TrackRnnRecipe(Recipe):
    """Fang, section 3.5: along a trajectory, regress the IoU of candidates around the true box."""

    examples, least = 1, 2

    @property
    def span(self) -> int:
        return self.networks.settings.length + 1  # the first frame gives the state

    def trained(self) -> list[nn.Module]:
        return [self.networks.track_rnn]

    def losses(self, random: Generator) -> Losses:
        network, examples = self.networks.track_rnn, [self._example(random) for _ in range(self.examples)]
        examples.sort(key=lambda example: -len(example[1]))  # so that those which go on are the first rows
        states, errors = network.start(torch.cat([first for first, _, _ in examples])), []
        for t in range(len(examples[0][1])):
            going = [(pooled[t], overlaps[t]) for _, pooled, overlaps in examples if t < len(pooled)]
            pooled, wanted = map(torch.stack, zip(*going, strict=True))
            scores, candidates = network(pooled, states := states[: len(going)])
            states = remember(wanted, candidates, states)[2]
            errors.append(scores - wanted)
        return {"iou": torch.cat(errors).square().mean()}

    def _example(self, random: Generator) -> tuple[Tensor, Tensor, Tensor]:
        """The first box, pooled; the later frames' candidates, pooled; and their IoU (T - 1, K)."""
        video, frames, truth = self._draw_frames(random)
        path = truth.boxes[random.choice(np.flatnonzero(truth.labelled.all(1).cpu()))]
        hidden = targets.occluded(path[1:], truth.boxes[:, 1:])
        if self.augmented:  # a box that sits off its object can be found again only from memory
            path = move(path, encode(path[:1], scatter(path[:1], FIRST_BOX_SPREAD, random)))
        boxes, maps = path[1:, None], self.loader.maps(self.networks.base, video, frames)
        candidates = scatter(boxes.expand(-1, self.each, -1), CANDIDATE_SPREAD, random)
        # Some lie well off the object, or the network would never learn what losing it looks like.
        far = candidates[:, : self.each // FAR_CANDIDATES]
        far.copy_(scatter(far, FAR_SPREAD, random))
        if self.loader.proposal_files and not video.generated:  # it will have to choose among these
            for frame, box, row in zip(frames[1:], boxes, candidates, strict=True):
                near = around(box, self.loader.proposals(video, frame), self.each // 2)[0]
                row[self.each - len(near) :] = near
        wanted = iou(boxes, candidates)
        if not video.generated:
            wanted *= ~hidden[:, None]
        pooled = self.loader.pool(maps[1:], candidates)
        return self.loader.pool(maps[:1], path[None, :1])[0], pooled, wanted


def _mixed(boxes: Tensor, true_boxes: Tensor, count: int, random: Generator) -> Tensor:
    """Rows of boxes (N, 4), with Fast R-CNN's share of them on objects."""
    positive = nearest(boxes, true_boxes)[0] > POSITIVE_IOU
    return sample(positive, ~positive, count, FOREGROUND_SHARE, random)


def _rpn_losses(outputs: tuple[Tensor, ...], true_boxes: Tensor, random: Generator) -> Losses:
    priors, logits, movements = outputs
    overlaps = iou(priors[:, None], true_boxes)
    overlap, partner = overlaps.max(1)
    positive = overlap > RPN_POSITIVE_IOU
    positive[overlaps.argmax(0)] = True
    rows = sample(positive, ~positive & (overlap < RPN_NEGATIVE_IOU), RPN_PRIORS, 0.5, random)
    objects = rows[positive[rows]]
    errors = movements[0, objects] - encode(priors[objects], true_boxes[partner[objects]])
    return {
        "objectness": functional.binary_cross_entropy_with_logits(logits[0, rows], positive[rows].float()),
        "proposal": smooth_l1(9 * errors) / 9 / len(rows),  # Faster R-CNN's narrower quadratic part
    }


def _mean(parts: list[Losses]) -> Losses:
    return {name: torch.stack([part[name] for part in parts]).mean() for name in parts[0]}
