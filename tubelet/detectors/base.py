"""What a user may name as a detector."""

import os
from collections.abc import Callable
from typing import Any

DetectorFunction = Callable[[Any], Any]  # takes an (H, W, 3) uint8 RGB array
DetectorChoice = str | os.PathLike[str] | DetectorFunction

SPARE_FIRST, SPARE_LAST = "rf-detr-spare-first", "rf-detr-spare-last"
LAYOUTS = ("yolo", "yolo-nms", "yolov5", "yolov6", "yolox", "rt-detr", SPARE_FIRST, SPARE_LAST)
