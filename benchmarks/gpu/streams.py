"""The shipped bundle at its default settings, on 1080p frames at 30 a second that are already on the GPU.

Each stream shows 20 moving blocks. DETR knows no such thing, so their true boxes are used: once alone, and
once after DETR has done all its work on each keyframe.
"""

import statistics
import time
from functools import partial

import torch

from benchmarks.gpu.timing import attempt, on_each_backend
from tubelet import TubeletError
from tubelet.bench.scene import RATE, Scene
from tubelet.bench.timed import TimedBackend

SCENE = Scene(1920, 1080, 20)
PERIOD = 63  # frames in which each block goes once round its circle
STREAMS = 16


def throughput(engine, scene, images, count, mode, warm_up=10 * RATE, frames=10 * RATE):
    """Stream i starts i frames early, as cameras are out of step. Warming up captures the CUDA graphs."""
    streams = [engine.stream(mode=mode, detector=False, images=False) for _ in range(count)]
    truth = [scene.detections(index) for index in range(PERIOD)]
    times, finished = [], []
    for t in range(1 - count, warm_up + frames):
        started = range(max(-t, 0), count)
        at = [(t + i) % PERIOD for i in started]
        inputs = [streams[i] for i in started], [images[index] for index in at]
        began = time.perf_counter()
        answers = engine.push(*inputs, detections=[truth[index] for index in at])
        if t >= warm_up:
            times.append(time.perf_counter() - began)
            finished += [(len(frame), frame.keyframe) for answer in answers for frame in answer]
    objects, keyframes = map(statistics.fmean, zip(*finished, strict=True))
    return {
        "frames_per_second": count * frames / sum(times),
        "objects_per_frame": objects,
        "keyframes_per_second": keyframes * RATE,
        "median_push_ms": 1e3 * statistics.median(times),
        "slowest_push_ms": 1e3 * max(times),
    }


def time_engine(images, engine, scene=SCENE, **lengths):
    def cases():
        return {
            f"{count} streams, {mode}": attempt(
                partial(throughput, **lengths), engine, scene, images, count, mode
            )
            for count in (STREAMS, 1)
            for mode in ("live", "clip")
        }

    alone = cases()
    try:
        engine.backend.load("detect.rgb")
    except TubeletError:
        return {"tracker alone": alone, "with DETR": {"not_run": "its weights could not be downloaded"}}
    engine.backend = TimedBackend(engine.backend)
    engine.backend.charged, engine.backend.image = engine.bundle.manifest, images[0]
    return {"tracker alone": alone, "with DETR": cases()}


def measure():
    images = [torch.tensor(image).cuda() for image in SCENE.images(PERIOD)]
    return on_each_backend(partial(time_engine, images))
