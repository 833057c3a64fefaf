"""Records the calls that real streams make of one back end, to hold another to them call by call.

Whole runs cannot be compared: one rounding may tip a match, and all that follows it.
"""

import numpy as np

from tests.engine.backends.toy import frame
from tubelet.engine.backends.base import Backend
from tubelet.engine.backends.batch import download
from tubelet.engine.clip import ClipStream
from tubelet.engine.live import LiveStream
from tubelet.engine.options import stream_options
from tubelet.engine.work import drive
from tubelet.frame import Detections
from tubelet.kernels.arrays import DeviceArray


class Recorder(Backend):
    name, precision, row_step = "recorder", "fp32", 8

    def __init__(self, backend):
        self.backend, self.calls = backend, []

    def load(self, program):
        self.backend.load(program)

    def run(self, program, requests):
        answers = self.backend.run(program, requests)
        self.calls.append((program, [dict(request) for request in requests], answers))
        return answers


def record(manifest, reference):
    """Two streams in each mode, over five frames of a drifting scene."""
    recorder = Recorder(reference)
    scene = frame(0, 30, 40).repeat(6, 0).repeat(6, 1)
    boxes = np.array([[10, 10, 50, 70], [12, 10, 50, 70], [80, 30, 140, 90], [100, 95, 120, 115]], np.float32)
    scores, classes = np.array([0.99, 0.97, 0.98, 0.96], np.float32), np.array([0, 0, 2, 0])
    for kind in (LiveStream, ClipStream):
        options = stream_options(manifest, kind.mode, every=2, detector=False)
        streams = [kind(manifest, recorder, options) for _ in range(2)]
        for t in range(5):
            works = []
            for i, stream in enumerate(streams):
                image = scene[20 * i :, 2 * t :][:128, :192]
                works.append(
                    stream.prepare(image, "rgb", None, Detections(boxes[i:], scores[i:], classes[i:]))
                )
            drive(recorder, works)
    return recorder.calls


def on_host(backend, value):
    if not isinstance(value, DeviceArray):
        return value
    with backend.gpu.current():
        return download(backend.gpu, [value])[0]


def assert_replays(backend, calls, tolerance):
    for program, requests, expected in calls:
        for answer, wanted in zip(backend.run(program, requests), expected, strict=True):
            for name, truth in wanted.items():
                value = on_host(backend, answer[name])
                assert (value.shape, value.dtype) == (truth.shape, truth.dtype), (program, name)
                close = np.isclose(value, truth, tolerance, tolerance)
                assert close.mean() >= 0.98, (program, name, close.mean())
