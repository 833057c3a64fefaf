"""The `fast` preset on 1080p frames that are already on the GPU, with 20 objects in each stream.

The trained networks are the shipped ones. DETR has random weights: it does all its work, and then 20 fixed
boxes take the place of its answer.
"""

import statistics
import time

import torch
from torch import nn
from torch.nn import functional

from benchmarks.gpu.timing import attempt
from tubelet import Engine
from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends.torch_cuda import TorchCudaBackend
from tubelet.models.detr.network import Detr
from tubelet.models.fast import pipeline as fast

OBJECTS, EVERY, PICTURES = 20, 8, 8


class Staged(nn.Module):
    def __init__(self):
        super().__init__()
        self.detr = Detr()
        corner = torch.cartesian_prod(torch.arange(10) / 10 + 0.02, torch.arange(10) / 4 + 0.02)
        corner = corner[corner[:, 1].argsort(stable=True)]
        self.register_buffer("boxes", torch.cat([corner, corner + torch.tensor([0.06, 0.2])], 1))
        self.register_buffer("scores", 0.99 * (torch.arange(100) < OBJECTS))

    def forward(self, pixels):
        boxes, scores, classes = self.detr(pixels)
        return 0 * boxes + self.boxes, 0 * scores + self.scores, 0 * classes


def swaying_scene():
    scene = functional.interpolate(torch.rand(1, 3, 70, 122, device="cuda"), (1080, 1952), mode="bilinear")
    scene = (255 * scene[0]).byte().permute(1, 2, 0)
    return [scene[:, 3 * abs(i - PICTURES // 2) :][:, :1920].contiguous() for i in range(PICTURES)]


def throughput(engine, scenes, mode, staggered=False, frames=192):
    streams = [engine.stream(mode=mode, every=EVERY) for _ in scenes]
    for i, stream in enumerate(streams):
        for _ in range(i % EVERY * staggered):
            stream.push(scenes[i][0])
    times, finished = [], []
    for t in range(-6 * EVERY, frames):  # the first gaps capture the CUDA graphs
        images = [scene[t % PICTURES] for scene in scenes]
        began = time.perf_counter()
        answers = engine.push(streams, images)
        if t >= 0:
            times.append(time.perf_counter() - began)
            finished += [len(frame) for answer in answers for frame in answer]
    return {
        "frames_per_second": len(finished) / sum(times),
        "objects_per_frame": statistics.fmean(finished),
        "median_push_ms": 1e3 * statistics.median(times),
        "slowest_push_ms": 1e3 * max(times),
    }


def open_engine():
    networks = fast.load_networks(Bundle.open().weights)
    return Engine(backend=TorchCudaBackend(fast.pipeline(networks.settings, networks, Staged()), "fp16"))


def measure():
    torch.manual_seed(0)
    engine, scenes = open_engine(), [swaying_scene() for _ in range(16)]
    return {
        "16 streams, live": attempt(throughput, engine, scenes, "live"),
        "16 streams, live, keyframes staggered": attempt(throughput, engine, scenes, "live", True),
        "16 streams, clip": attempt(throughput, engine, scenes, "clip"),
        "1 stream, live": attempt(throughput, engine, scenes[:1], "live"),
    }
