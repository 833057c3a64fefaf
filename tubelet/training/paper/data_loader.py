"""Runs the finished parts of the networks on videos, for the recipes and for measuring."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from tubelet.errors import TubeletError
from tubelet.models.paper.backbones import Backbone
from tubelet.models.paper.networks import PaperNetworks
from tubelet.models.paper.rpn import propose
from tubelet.training.paper.proposals import from_file, selective_search
from tubelet.training.paper.stored_pooling import pool_stored
from tubelet.training.paper.video import Video


class DataLoader:
    def __init__(
        self, networks: PaperNetworks, proposals: Path | None, cache: Path | None, *, frozen: bool
    ) -> None:
        """proposals: a folder of files to use in place of the RPN.

        cache: a folder for selective search's boxes and, if the trunks are `frozen`, for features.
        """
        self.networks, self.proposal_files, self.cache, self.frozen = networks, proposals, cache, frozen
        self._digests: dict[nn.Module, str] = {}

    def maps(self, backbone: Backbone, video: Video, frames: Sequence[int]) -> list[Tensor]:
        """(C, H, W) for each frame. A frozen trunk's are computed once, and are FP16: Fang, section 3.5."""

        def compute(frames: Sequence[int]) -> Tensor:
            images = torch.stack([video.image(frame) for frame in frames]).to(video.extent.device)
            mean, std = (video.extent.new_tensor(v)[:, None, None] for v in (backbone.mean, backbone.std))
            pixels = (images / 255 - mean) / std
            return backbone.trunk(pixels.contiguous(memory_format=torch.channels_last))

        def kept(frame: int) -> Tensor:
            def cells() -> list[Tensor]:
                return [compute([frame])[0].permute(1, 2, 0).half()]

            return self._kept(video, f"cells {frame}", [backbone.trunk], cells)[0].permute(2, 0, 1)

        return list(map(kept, frames) if self.frozen else compute(frames))

    def pool(self, maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
        """As `Backbone.pool`, for what `maps` gave."""
        base = self.networks.base
        if self.frozen and boxes.is_cpu:
            return pool_stored(maps, boxes, base.grid, base.stride)
        return base.pool(maps, boxes)

    @torch.no_grad()
    def proposals(self, video: Video, frame: int, outputs: Sequence[Tensor] = ()) -> Tensor:
        """(N, 4): from the files, else from the RPN, else from selective search. outputs: the RPN's."""
        networks = self.networks
        if self.proposal_files:
            return from_file(self.proposal_files, video, frame).to(video.extent.device)
        if not networks.settings.rpn:
            return self._kept(video, f"search {frame}", [], lambda: [selective_search(video.image(frame))])[0]
        priors, logits, movements = outputs or self.rpn(self.maps(networks.base, video, [frame]))
        return propose(priors, logits[0], movements[0], video.extent, networks.settings.anchors)

    def rpn(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        return self.networks.rpn(maps[0][None].float())

    def anchors(self, video: Video, frame: int) -> Tensor:
        return self.proposals(video, frame)[: self.networks.settings.anchors]

    @torch.no_grad()
    def tubelets(self, video: Video, frames: range, anchors: Tensor) -> Tensor:
        """(N, T, 4), from anchors (N, 4) on the first of `frames`."""
        tpn = self.networks.tpn
        maps = self.maps(tpn.backbone, video, frames)
        return tpn.tubelets(maps, anchors, video.extent, lambda *at: tpn.backbone.read(self.pool(*at)))

    @torch.no_grad()
    def described(
        self, video: Video, frames: range, choose: Callable[[Tensor], Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The tubelets (N, T, 4) of the first frame's anchors, and the classifier's features (N, T, F).

        choose: gives the rows to take of the anchors (N, 4).
        """
        networks, base = self.networks, self.networks.base

        def compute(choose: Callable[[Tensor], Tensor] | None) -> list[Tensor]:
            anchors = self.anchors(video, frames[0])
            if not len(anchors):
                anchors = nn.functional.pad(video.extent, (2, 0))[None]
            boxes = self.tubelets(video, frames, anchors[choose(anchors)] if choose else anchors)
            each = zip(self.maps(base, video, frames), boxes.unbind(1), strict=True)
            return [boxes, torch.stack([base.read(self.pool([m], at[None]))[0] for m, at in each], 1).half()]

        if not self.frozen:
            boxes, features = compute(choose)
            return boxes, features.float()
        given = self.anchors(video, frames[0]).tolist() if self.proposal_files else networks.settings.anchors
        makers = [base, networks.tpn, *([networks.rpn] if networks.settings.rpn else [])]
        boxes, features = self._kept(video, f"tubelets {frames} {given}", makers, lambda: compute(None))
        rows = choose(boxes[:, 0]) if choose else slice(None)
        return boxes[rows], features[rows].float()

    @torch.no_grad()
    def _kept(
        self, video: Video, name: str, makers: list[nn.Module], compute: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        """What `compute` gives, from the cache if these very weights have given it before."""
        if self.cache is None:
            return [tensor.to(video.extent.device) for tensor in compute()]
        key = repr((video.source, video.size, name, [*map(self._digest, makers)]))
        digest = hashlib.sha256(key.encode()).hexdigest()
        path = self.cache / digest[:2] / f"{digest[2:34]}.safetensors"
        try:
            if not path.exists():
                tensors = {str(i): tensor.cpu().contiguous() for i, tensor in enumerate(compute())}
                path.parent.mkdir(parents=True, exist_ok=True)
                save_file(tensors, partial := path.with_suffix(f".{os.getpid()}"))
                partial.replace(path)
            return [tensor.to(video.extent.device) for _, tensor in sorted(load_file(path).items())]
        except OSError as error:
            raise TubeletError(
                f"{self.cache}: cannot be used ({error.strerror}); choose another --cache"
            ) from None

    def _digest(self, module: nn.Module) -> str:
        if module not in self._digests:
            digest = hashlib.sha256()
            for tensor in module.state_dict().values():
                digest.update(tensor.cpu().numpy().tobytes())
            self._digests[module] = digest.hexdigest()
        return self._digests[module]
