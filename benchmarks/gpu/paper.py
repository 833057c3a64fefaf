"""Tubelet generation as in Kang et al.: 300 anchors, window 5, 20-frame tubelets, 600x900 frames.

The weights are random. They are exported as a bundle, which an engine runs at its default precision on frames
that are already on the GPU. The baseline is the same modules in eager FP16 PyTorch with torchvision's
`roi_pool`, in the faster of the two layouts.
"""

import copy
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.gpu.timing import attempt, on_each_backend, wall_ms
from tubelet.bench import workload
from tubelet.bench.eager import generate_eagerly
from tubelet.bench.paper import Clip, generate, write_workload
from tubelet.bench.stopwatch import Stopwatch

ANCHORS = 300


def time_engine(clip, images, engine):
    tensors = clip.tensors(engine)
    ms = wall_ms(partial(generate, engine, images, tensors)) / len(images)
    return {"ms_per_frame": ms, "error_against_fp32": clip.errors(tensors)}


@torch.no_grad()
def time_baseline(clip, layout):
    torch.backends.cudnn.benchmark = True
    tpn = copy.deepcopy(clip.networks.tpn).cuda()
    tpn.backbone.to(torch.float16, memory_format=layout)
    pixels, anchors = clip.pixels.cuda().to(torch.float16, memory_format=layout), clip.anchors.cuda()
    ms = wall_ms(lambda: generate_eagerly(tpn, pixels, anchors, Stopwatch()).cpu())
    return {"ms_per_frame": ms / len(pixels)}


def measure():
    clip = Clip(workload.random_networks(), ANCHORS)
    images = [torch.from_numpy(image).cuda() for image in clip.images]
    with tempfile.TemporaryDirectory() as scratch:
        bundle = write_workload(clip.networks, Path(scratch))
        engines = on_each_backend(partial(time_engine, clip, images), bundle.folder)
    return {
        "weights": "random",
        **engines,
        "baseline_channels_last": attempt(time_baseline, clip, torch.channels_last),
        "baseline_channels_first": attempt(time_baseline, clip, torch.contiguous_format),
        "published_ms_per_frame": workload.PUBLISHED_MS,
    }
