"""What a stream asks of a detector that runs outside the bundle."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError
from tubelet.frame import Detections

Image = NDArray[np.uint8]  # (H, W, 3) RGB
DetectorChoice = str | os.PathLike[str] | Callable[[Image], Any]


class OwnDetector(ABC):
    labels: tuple[str, ...]
    min_score: float  # on its own scale: the default score needed to start a track

    @abstractmethod
    def find(self, image: Image, whole: tuple[int, int], weakest: float) -> Detections:
        """image: all or part of a frame whose height and width are `whole`; weakest: lower scores may go."""


@dataclass
class CallableDetector(OwnDetector):
    function: Callable[[Image], Any]
    labels: tuple[str, ...]
    min_score: float = 0.5

    def find(self, image: Image, whole: tuple[int, int], weakest: float) -> Detections:
        found = self.function(np.ascontiguousarray(image))
        if isinstance(found, Detections):
            return found
        if hasattr(found, "xyxy") and hasattr(found, "confidence"):
            return Detections.from_supervision(found, self.labels)
        if isinstance(found, tuple) and len(found) == 3:
            return Detections(*(part.detach().cpu() if hasattr(part, "cpu") else part for part in found))
        raise TubeletError(
            f"the detector returned {type(found).__name__}; return tubelet.Detections, "
            "supervision.Detections or a tuple of boxes, scores and class ids"
        )
