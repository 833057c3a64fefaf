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

    def maps(self, backbone: Backbone, video: Video, frames: Sequence[int]) -> Tensor:
        """(T, C, H, W). A frozen trunk's are computed once: Fang, section 3.5."""

        def compute(frames: Sequence[int]) -> Tensor:
            images = torch.stack([video.image(frame) for frame in frames]).to(video.extent.device)
            mean, std = (video.extent.new_tensor(v)[:, None, None] for v in (backbone.mean, backbone.std))
            pixels = (images / 255 - mean) / std
            return backbone.trunk(pixels.contiguous(memory_format=torch.channels_last))

        def kept(frame: int) -> Tensor:
            return self._kept(video, f"map {frame}", [backbone.trunk], lambda: [compute([frame]).half()])[0]

        return torch.cat([kept(frame).float() for frame in frames]) if self.frozen else compute(frames)

    @torch.no_grad()
    def proposals(self, video: Video, frame: int, feature_map: Tensor | None = None) -> Tensor:
        """(N, 4): from the files, else from the RPN, else from selective search. feature_map: if at hand."""
        networks = self.networks
        if self.proposal_files:
            return from_file(self.proposal_files, video, frame).to(video.extent.device)
        if not networks.settings.rpn:
            return self._kept(video, f"search {frame}", [], lambda: [selective_search(video.image(frame))])[0]
        maps = self.maps(networks.base, video, [frame]) if feature_map is None else feature_map[None]
        priors, logits, movements = networks.rpn(maps)
        return propose(priors, logits[0], movements[0], video.extent, networks.settings.anchors)

    def anchors(self, video: Video, frame: int) -> Tensor:
        return self.proposals(video, frame)[: self.networks.settings.anchors]

    @torch.no_grad()
    def tubelets(self, video: Video, frames: range, anchors: Tensor) -> Tensor:
        """(N, T, 4), from anchors (N, 4) on the first of `frames`."""
        tpn = self.networks.tpn
        return tpn.tubelets(self.maps(tpn.backbone, video, frames), anchors, video.extent)

    @torch.no_grad()
    def described(self, video: Video, frames: range, anchors: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The tubelets (N, T, 4) of `anchors[rows]`, and the classifier's features along them (N, T, F)."""
        base = self.networks.base

        def compute(anchors: Tensor) -> list[Tensor]:
            boxes = self.tubelets(video, frames, anchors)
            each = zip(self.maps(base, video, frames), boxes.unbind(1), strict=True)
            return [boxes, torch.stack([base.describe(m[None], at[None])[0] for m, at in each], 1).half()]

        if self.frozen:
            name = f"tubelets {frames} {anchors.round().tolist()}"
            kept = self._kept(video, name, [base, self.networks.tpn], lambda: compute(anchors))
            boxes, features = (each[rows] for each in kept)
        else:
            boxes, features = compute(anchors[rows])
        return boxes, features.float()

    @torch.no_grad()
    def _kept(
        self, video: Video, name: str, makers: list[nn.Module], compute: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        """What `compute` gives, from the cache if these very weights have given it before."""
        if self.cache is None:
            return [tensor.to(video.extent.device) for tensor in compute()]
        key = repr((video.sequence.source.resolve(), video.size, name, [*map(self._digest, makers)]))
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
