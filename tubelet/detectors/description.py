"""What Tubelet must know of a detector in order to run it."""

from dataclasses import dataclass
from typing import Literal

from tubelet.bundles.manifest import Policy
from tubelet.bundles.sizing import Canvas

MOST_DETECTIONS = 1024  # that the NMS kernel takes
FEWEST_DETECTIONS = 4

# The outputs of a model, for each of B pictures. Boxes are centres and sides, but in "corners".
Decoder = Literal[
    "cells",  # (B, 4 + classes, N)
    "objectness",  # (B, N, 5 + classes)
    "offsets",  # the same, with boxes as offsets from their cells and logarithms, in strides
    "corners",  # (B, N, 6): a box, its score and its class
    "centres",  # the same
    "scores",  # (B, N, 4 + classes)
    "sigmoid",  # boxes (B, N, 4) and logits (B, N, classes)
    "softmax",  # the same, with a last logit for "no object"
]


@dataclass(frozen=True)
class Description:
    layout: str
    canvas: Canvas
    outputs: tuple[str, ...]  # those of the model's that the decoder reads
    decoder: Decoder
    policy: Policy
    fractions: bool = False  # its boxes are from 0 to 1 of the input, not in pixels
    strides: tuple[int, ...] = ()  # of the levels of its cells
    nms: float | None = None  # the IoU at which its makers suppress, if they do
    names: tuple[str, ...] = ()  # by the model's class ids
