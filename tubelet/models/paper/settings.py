"""What a checkpoint of the `paper` preset holds, and at what sizes."""

from dataclasses import dataclass, field
from typing import Literal

BN_INCEPTION, ALEXNET = "bn_inception", "alexnet"
MOST_ANCHORS = 512


@dataclass(frozen=True)
class PaperSettings:
    """The defaults are the papers'. A part that is empty or False has not been trained."""

    labels: tuple[str, ...]
    backbone: str = BN_INCEPTION  # or ALEXNET, or the name of a timm ResNet
    stride: int = 16  # of the feature map; a ResNet can also be split at 8
    grid: int = 14  # the bins along each side of a pooled box
    # The features of a small new tail in place of the backbone's own. Runs are told apart by the repr.
    tail: int = field(default=0, repr=False)
    short_side: int = 600
    long_side: int = 900  # at most
    anchors: int = 300
    length: int = 20  # frames of a tubelet, and from one keyframe to the next
    window: int = 5
    units: int = 1024  # of the LSTMs and of the RNN regressor
    targets: Literal["movement", "location"] = "movement"
    rpn: bool = False
    regressor: Literal["", "linear", "rnn"] = ""
    temporal: Literal["", "lstm", "ed-lstm"] = ""
    track_rnn: bool = False
