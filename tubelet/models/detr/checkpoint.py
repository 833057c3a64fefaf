"""Reads the publisher's DETR checkpoint into `Detr`."""

import re
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from tubelet.models.detr.network import Detr

TRUNK = "model.backbone.conv_encoder.model."
RENAMED = {
    "model.encoder.layers.": "encoder.",
    "model.decoder.layers.": "decoder.",
    "model.decoder.layernorm.": "norm.",
    "model.input_projection.": "input_projection.",
    "model.query_position_embeddings.weight": "queries",
    "class_labels_classifier.": "classifier.",
    "bbox_predictor.layers.": "box_layers.",
}


def load_detr(path: Path) -> Detr:
    """path: `facebook/detr-resnet-50`'s model.safetensors, such as `Bundle.detector_weights`."""
    published = load_file(path)
    state = {
        new + name.removeprefix(old): tensor
        for name, tensor in published.items()
        for old, new in RENAMED.items()
        if name.startswith(old)
    }
    for name, (scale, shift) in batch_norms(published).items():
        ours = re.sub(r"layer(\d)", lambda match: f"layers.{int(match[1]) - 1}", name.removeprefix(TRUNK))
        ours = "trunk." + ours.removesuffix(".weight").replace("downsample.0", "downsample")
        state[f"{ours}.weight"] = published[name] * scale
        bias = ours.replace("downsample", "conv3") + ".bias"
        state[bias] = state.get(bias, 0) + shift
    detr = Detr()
    detr.load_state_dict(state)
    return detr


def batch_norms(published: dict[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    """By the name of a trunk convolution's weight: the scale (C, 1, 1, 1) and shift (C,) that follow it."""
    folds = {}
    for name, tensor in published.items():
        if name.startswith(TRUNK) and tensor.ndim == 4:
            norm = re.sub(r"conv(\d)", r"bn\1", name).replace("downsample.0", "downsample.1")
            weight, bias, mean, variance = (
                published[norm.removesuffix("weight") + part]
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = weight / (variance + 1e-5).sqrt()
            folds[name] = scale[:, None, None, None], bias - mean * scale
    return folds
