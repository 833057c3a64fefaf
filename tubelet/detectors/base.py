"""What a user may name as a detector."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

DetectorFunction = Callable[[NDArray[np.uint8]], Any]  # takes (H, W, 3) RGB
DetectorChoice = str | os.PathLike[str] | DetectorFunction

SPARE_FIRST, SPARE_LAST = "rf-detr-spare-first", "rf-detr-spare-last"
LAYOUTS = ("yolo", "yolo-nms", "yolov5", "yolov6", "yolox", "rt-detr", SPARE_FIRST, SPARE_LAST)
