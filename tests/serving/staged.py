"""The real engine with a detector that costs nothing: it finds the white square of `clips.scene`."""

import time

import numpy as np

from tests.media.clips import scene, write_video
from tubelet.engine import detection_source
from tubelet.engine.backends.cpu import CpuBackend
from tubelet.frame import as_array

PATIENCE = 120  # seconds before a wait is taken for a hang
COMMAND = "import sys, tubelet.cli.main as cli; sys.exit(cli.main())"

real_load, real_run = CpuBackend.load, CpuBackend.run


def load(backend, program):
    real_load(backend, "select" if program.startswith("detect.") else program)


def run(backend, program, requests):
    if not program.startswith("detect."):
        return real_run(backend, program, requests)
    return real_run(backend, "select", [{**request, **find(request["image"])} for request in requests])


def find(image):
    boxes, scores = np.zeros((1, 4, 4), np.float32), np.zeros((1, 4), np.float32)
    rows, columns = np.nonzero(image.min(-1) > 180)
    if len(rows):
        corners = [columns.min() - 4, rows.min() - 8, columns.max() + 4, rows.max() + 2]
        boxes[0, 0], scores[0, 0] = np.divide(corners, image.shape[1::-1] * 2), 0.999
    return {"det_boxes": boxes, "det_scores": scores, "det_classes": np.zeros((1, 4), np.int64)}


def whole_frame(manifest, program, image, format):
    return f"{program}.{format}", {"image": as_array(image)}


def install(assign=setattr):
    assign(detection_source, "frame_inputs", whole_frame)
    assign(CpuBackend, "load", load)
    assign(CpuBackend, "run", run)


def clip(path, start=0, frames=6):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, [scene(start + index) for index in range(frames)])


def wait_for(condition):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
