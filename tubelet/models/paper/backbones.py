"""An ImageNet network split in two: a trunk that runs once a frame, and a tail that runs once a box."""

import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from tubelet.bundles.download import hub_settings
from tubelet.errors import TubeletError
from tubelet.models.paper import inception
from tubelet.models.paper.settings import ALEXNET, BN_INCEPTION, PaperSettings

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CAFFE_MEAN, CAFFE_STD = (128 / 255, 117 / 255, 104 / 255), 0.226
ALEXNET_GRID = 6
SMALL_TAIL_CHANNELS = 32
NORM = ("weight", "bias", "running_mean", "running_var")
Weights = dict[str, Tensor]


class Backbone(nn.Module):
    """Every batch norm is frozen: Kang et al., section 5.2."""

    channels: int

    def __init__(self, settings: PaperSettings, imagenet: Path | bool = False) -> None:
        """imagenet: a file of weights, or True to download the publisher's, or False for random ones."""
        super().__init__()
        self.stride, self.grid = settings.stride, settings.grid
        self.mean, self.std = IMAGENET_MEAN, IMAGENET_STD
        weights = _read(imagenet) if isinstance(imagenet, Path) else None
        try:
            if settings.backbone == BN_INCEPTION:
                self._bn_inception(weights, imagenet is True)
            elif settings.backbone == ALEXNET:
                self._alexnet(weights, imagenet is True)
            else:
                self._resnet(settings.backbone, weights, imagenet is True)
        except (KeyError, RuntimeError):
            if weights is None:
                raise
            raise TubeletError(f"{imagenet}: not weights of {settings.backbone}; check --backbone") from None
        if settings.tail:
            self.tail, self.features = _small_tail(self.channels, self.grid, settings.tail), settings.tail
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)
        self.eval()

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(False)

    def describe(self, maps: Sequence[Tensor] | Tensor, boxes: Tensor) -> Tensor:
        return self.read(self.pool(maps, boxes))

    def pool(self, maps: Sequence[Tensor] | Tensor, boxes: Tensor) -> Tensor:
        """maps: (C, H, W) for each frame; boxes: (T, N, 4) corners, pixels. Returns (T, N, grid, grid, C).

        Training pools with torchvision, whose kernel has a backward pass.
        """
        from torchvision.ops import roi_pool

        maps = maps if isinstance(maps, Tensor) else torch.stack(list(maps))
        with torch.autocast(maps.device.type, enabled=False):  # 16 bits would move the boxes
            pooled = roi_pool(maps.float(), list(boxes), self.grid, 1 / self.stride)
        return pooled.movedim(1, -1).unflatten(0, boxes.shape[:2]).contiguous()

    def read(self, pooled: Tensor) -> Tensor:
        """From pooled boxes (..., grid, grid, C) to their features (..., F)."""
        features = self.tail(pooled.flatten(0, -4).permute(0, 3, 1, 2))
        return features.float().reshape(*pooled.shape[:-3], self.features)

    def _bn_inception(self, weights: Weights | None, download: bool) -> None:
        if download:
            raise TubeletError(
                "bn_inception needs its ImageNet weights as --imagenet FILE; "
                "or choose a stand-in such as --backbone resnet18.a1_in1k"
            )
        self.trunk, self.tail = inception.trunk(), inception.tail()
        self.channels, self.features = inception.TRUNK_CHANNELS, inception.FEATURES
        self.mean, self.std = CAFFE_MEAN, (CAFFE_STD,) * 3
        if weights is not None:
            for part in (self.trunk, self.tail):
                part.load_state_dict(_from_caffe(part, weights))

    def _alexnet(self, weights: Weights | None, download: bool) -> None:
        from torchvision.models import alexnet

        try:
            network = alexnet(weights="DEFAULT" if download else None)
        except OSError as error:
            raise TubeletError(f"alexnet: cannot be downloaded ({error}); give --imagenet FILE") from None
        if weights is not None:
            network.load_state_dict(weights)
        self.trunk = network.features[:-1]  # conv5; ROI pooling takes the last pooling's place
        self.tail = nn.Sequential(nn.Flatten(), *network.classifier[:-1])
        self.channels, self.features, self.grid = 256, 4096, ALEXNET_GRID

    def _resnet(self, name: str, weights: Weights | None, download: bool) -> None:
        import timm

        # A checkpoint gives this name, so it must never be one of timm's addresses or paths.
        if not re.fullmatch(r"\w*resnet[\w.]*", name) or not timm.is_model(name):
            raise TubeletError(
                f"backbone {name!r}: unknown; choose {BN_INCEPTION}, {ALEXNET} or a timm ResNet"
            )
        try:
            with hub_settings():
                network = timm.create_model(name, pretrained=download)
        except (OSError, RuntimeError) as error:
            raise TubeletError(f"{name}: cannot be downloaded ({error}); give --imagenet FILE") from None
        if not isinstance(network, timm.models.ResNet):
            raise TubeletError(f"backbone {name!r}: not a plain ResNet; choose one such as resnet18.a1_in1k")
        if weights is not None:
            network.load_state_dict(weights)
        parts = list(network.children())[:-1]  # the stem's four, four layers and the global pooling
        split = {8: -3, 16: -2}[self.stride]
        self.trunk, self.tail = nn.Sequential(*parts[:split]), nn.Sequential(*parts[split:])
        self.channels, self.features = cast(int, network.feature_info[split]["num_chs"]), network.num_features


def _small_tail(channels: int, grid: int, features: int) -> nn.Sequential:
    """About a hundredth of a ResNet-18's in cost, so that one core can train it."""
    width = SMALL_TAIL_CHANNELS
    return nn.Sequential(
        *(nn.Conv2d(channels, width, 1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(width * grid**2, features), nn.ReLU()),
    )


def _read(path: Path) -> Weights:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, "cpu", weights_only=True))
    except OSError:
        raise TubeletError(f"{path}: cannot be read; name a .safetensors or .pth file of weights") from None
    except (SafetensorError, pickle.UnpicklingError, EOFError, RuntimeError, TypeError, ValueError):
        raise TubeletError(f"{path}: not plain tensors by name; save a state_dict and nothing else") from None


def _from_caffe(part: nn.Module, weights: Weights) -> Weights:
    """From the Caffe model's layer names, which its PyTorch ports keep, and its BGR pixels of 0 to 255."""
    stem = {"conv1": "conv1_7x7_s2", "conv2_reduce": "conv2_3x3_reduce", "conv2": "conv2_3x3"}
    branches = ["1x1", "3x3_reduce", "3x3", "double_3x3_reduce", "double_3x3_1", "double_3x3_2", "pool_proj"]
    converted: Weights = {}
    for block, module in part.named_children():
        convs = [name for name, m in module.named_modules(prefix=block) if isinstance(m, inception.Conv)]
        names = branches if len(convs) == len(branches) else branches[1:-1]
        for ours, branch in zip(convs, names, strict=False):
            theirs = stem.get(block, f"{block}_{branch}")
            weight = weights[f"{theirs}.weight"]
            norm = {key: weights[f"{theirs}_bn.{key}"].flatten() for key in NORM}
            converted |= {
                f"{ours}.conv.weight": weight.flip(1) * 255 * CAFFE_STD if block == "conv1" else weight,
                f"{ours}.scale": norm["weight"],
                f"{ours}.shift": norm["bias"],
                f"{ours}.mean": norm["running_mean"] - weights.get(f"{theirs}.bias", 0),
                f"{ours}.variance": norm["running_var"],
            }
    return converted
