"""Records the calls that real streams make of one back end, to hold another to them call by call.

Whole runs cannot be compared: one rounding may tip a match, and all that follows it.
"""

import numpy as np
from PIL import Image

from tests.engine.backends.toy import frame
from tubelet.engine.backends.base import Backend
from tubelet.engine.backends.batch import download
from tubelet.engine.clip import ClipStream
from tubelet.engine.live import LiveStream
from tubelet.engine.options import stream_options
from tubelet.engine.work import drive
from tubelet.frame import DecodedImage, Detections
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


class Decoded(DecodedImage):
    """As a video file gives its frames, which take the "pixels" programs."""

    def __init__(self, image):
        self._image, self.shape, self.nbytes = image, image.shape, image.nbytes

    def rgb(self):
        return self._image

    def scaled(self, height, width, antialias):
        return np.asarray(Image.fromarray(self._image).resize((width, height))).transpose(2, 0, 1)


def record(manifest, reference):
    """In each mode: three streams of a drifting scene, one of them decoded, and one of a still scene.

    They are pushed together, at unlike rates and intervals, so they want different programs on one frame.
    """
    recorder = Recorder(reference)
    scene = frame(0, 30, 40).repeat(6, 0).repeat(6, 1)
    boxes = np.array([[10, 10, 50, 70], [12, 10, 50, 70], [80, 30, 140, 90], [100, 95, 120, 115]], np.float32)
    scores, classes = np.array([0.99, 0.97, 0.98, 0.96], np.float32), np.array([0, 0, 2, 0])
    plans = [
        (2, 10, 2, np.asarray),
        (2, 10, 2, np.asarray),
        ("auto", 30, 2, Decoded),
        ("auto", 2, 0, np.asarray),
    ]
    for kind in (LiveStream, ClipStream):
        options = [stream_options(manifest, kind.mode, every=every, detector=False) for every, *_ in plans]
        streams = [kind(manifest, recorder, each) for each in options]
        for t in range(7):
            works = []
            for i, (stream, (_, rate, drift, form)) in enumerate(zip(streams, plans, strict=True)):
                image = form(scene[10 * i :, drift * t :][:128, :192])
                found = Detections(boxes[i:], scores[i:] * bool(drift), classes[i:])
                works.append(stream.prepare(image, "rgb", t / rate, found))
            drive(recorder, works)
        for stream in streams:
            stream.flush()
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
