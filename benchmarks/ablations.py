"""The `fast` preset with one learned part replaced by a plain one. The rest is not trained again."""

import torch

from tubelet.engine.backends.modules import pipeline_of
from tubelet.engine.backends.torch import TorchBackend
from tubelet.models.fast.rescore import Verdict
from tubelet.models.table import read_window


def _prior_only(module, inputs, outputs):
    """Both candidates are the constant-velocity prior."""
    _, last = outputs
    return torch.stack([last, last], 2), last


def _always_sure(module, inputs, outputs):
    """The TPN's box is always taken and never hidden, and every detection looks equally right."""
    logits, memories = outputs
    return torch.full_like(logits, 2.0), memories


def _mean_score(module, inputs, outputs):
    """Boxes stay as fused, and a track is shown from its first detection to its last."""
    boxes, trail = read_window(inputs[0])
    return Verdict(boxes, torch.full_like(trail.score, 9.0), torch.full_like(trail.score, -9.0))


def _no_correction(module, inputs, outputs):
    """What is left is the rule that training started from."""
    return torch.zeros_like(outputs)


def without(part, bundle):
    pipeline = pipeline_of(bundle)
    modules = {name: stage.module for name, stage in pipeline.stages.items()}
    module, hook = {
        "affinity": (modules["match"].affinity.read, _no_correction),
        "ed-lstm-training": (modules["report_clip"].rescore.read, _no_correction),
        "tpn": (modules["decode"], _prior_only),
        "gru": (modules["remember"].comparison, _always_sure),
        "ed-lstm": (modules["report_clip"].rescore, _mean_score),
    }[part]
    module.register_forward_hook(hook)
    return TorchBackend(pipeline)
