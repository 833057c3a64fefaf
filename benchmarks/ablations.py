"""The `fast` preset with one part replaced by a plain one. The rest is not trained again."""

import torch

from tubelet.engine.backends.modules import pipeline_of
from tubelet.engine.backends.torch import TorchBackend


def _prior_only(module, inputs, outputs):
    """Both candidates are the constant-velocity prior."""
    _, last = outputs
    return torch.stack([last, last], 2), last


def _always_sure(module, inputs, outputs):
    """The TPN's box is always taken and never hidden, and every detection looks equally right."""
    logits, memories = outputs
    return torch.full_like(logits, 2.0), memories


def _fixed_camera(module, inputs, outputs):
    return (torch.zeros_like(outputs[0]),)


def without(part, bundle):
    pipeline = pipeline_of(bundle)
    modules = {name: stage.module for name, stage in pipeline.stages.items()}
    module, hook = {
        "tpn": (modules["decode"], _prior_only),
        "gru": (modules["remember"].comparison, _always_sure),
        "camera": (modules["camera"], _fixed_camera),
    }[part]
    module.register_forward_hook(hook)
    return TorchBackend(pipeline)
