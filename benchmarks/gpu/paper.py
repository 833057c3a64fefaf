"""Tubelet generation as in Kang et al.: 300 anchors, window 5, 20-frame tubelets, 600x900 frames.

The weights are random. The baseline is the same modules in eager FP16 PyTorch with torchvision's
`roi_pool`. It too computes each feature map once and batches a window, in the faster of the two layouts.
"""

import copy
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from benchmarks.gpu import fused_inception
from benchmarks.gpu.kernels import random_boxes
from benchmarks.gpu.timing import attempt, captured, eager_ms, replayed_ms
from tubelet.kernels.stages import launcher
from tubelet.kernels.tensors import call
from tubelet.models.boxes import Decode
from tubelet.models.paper import inception
from tubelet.models.paper.linear_tpn import LinearTpn
from tubelet.models.pooling import MaxPool

ANCHORS, WINDOW, LENGTH, HEIGHT, WIDTH = 300, 5, 20, 600, 900
STARTS = range(0, LENGTH - 1, WINDOW - 1)  # neighbouring windows share a frame
PUBLISHED_MS = 488


@dataclass(frozen=True)
class Generator:
    trunk: Any
    pool: Any
    tail: Any
    tpn: Any
    decode: Any

    def __call__(self, frames, anchors):
        """frames: (LENGTH, 3, H, W); anchors: (1, N, 4). Returns the tubelets (1, N, LENGTH, 4)."""
        maps = self.trunk(frames)
        boxes = [anchors[:, :, None]]
        for start in STARTS:
            window = maps[start : start + WINDOW]
            if len(window) < WINDOW:  # the last window repeats the last frame
                window = torch.cat([window] + [window[-1:]] * (WINDOW - len(window)))
            moved, anchors = self.decode(anchors, self.movements(self.tail(self.pool(window, anchors))))
            boxes.append(moved)
        return torch.cat(boxes, 2)[:, :, :LENGTH]

    def movements(self, features):
        return self.tpn(features.float().unflatten(0, (WINDOW, -1)).transpose(0, 1)[None])[0]

    def first_window(self, frames, anchors):
        return self.tail(self.pool(self.trunk(frames)[:WINDOW], anchors)).float()

    def stages(self, frames, anchors, timer):
        """Milliseconds a frame."""
        window = self.trunk(frames)[:WINDOW]
        pooled = self.pool(window, anchors)
        features = self.tail(pooled)
        each_window = {
            "pool": partial(self.pool, window, anchors),
            "tail": partial(self.tail, pooled),
            "tpn": partial(self.movements, features),
            "decode": partial(self.decode, anchors, self.movements(features)),
        }
        times = {name: timer(work) * len(STARTS) / LENGTH for name, work in each_window.items()}
        return {"trunk": timer(partial(self.trunk, frames)) / LENGTH, **times}


class Workload:
    def __init__(self):
        torch.manual_seed(0)
        self.trunk, self.tail = inception.trunk().cuda(), inception.tail().cuda()
        self.tpn = LinearTpn(inception.FEATURES, WINDOW).cuda()
        self.decode = Decode([[0.0] * 4] * (WINDOW - 1), [[0.02] * 4] * (WINDOW - 1)).cuda()
        self.extent = torch.tensor([[WIDTH, HEIGHT]], dtype=torch.float32, device="cuda")
        self.frames = torch.randn(LENGTH, 3, HEIGHT, WIDTH, device="cuda")
        self.anchors = random_boxes(1, ANCHORS).half().float()  # torchvision's FP16 pooling takes FP16 boxes

    def ours(self):
        max_pool = launcher(*MaxPool(inception.GRID, inception.STRIDE).kernel)
        decode = launcher(*self.decode.kernel)

        def pool(maps, anchors):
            (pooled,) = call(max_pool, maps.permute(0, 2, 3, 1), anchors.expand(WINDOW, -1, -1))
            return pooled.flatten(0, 1).permute(0, 3, 1, 2)

        trunk, tail = fused_inception.fuse(self.trunk), fused_inception.fuse(self.tail)
        return Generator(trunk, pool, tail, self.tpn, lambda *inputs: call(decode, *inputs, self.extent))

    def eager(self, dtype, layout):
        from torchvision.ops import roi_pool

        frame = torch.arange(WINDOW, device="cuda").repeat_interleave(ANCHORS)[:, None]

        def pool(maps, anchors):
            rois = torch.cat([frame, anchors[0].repeat(WINDOW, 1)], 1).to(dtype)
            return roi_pool(maps, rois, inception.GRID, 1 / inception.STRIDE).contiguous(memory_format=layout)

        trunk, tail = (
            copy.deepcopy(part).to(dtype, memory_format=layout) for part in (self.trunk, self.tail)
        )
        return Generator(trunk, pool, tail, self.tpn, lambda *inputs: self.decode(*inputs, self.extent))

    def inputs(self, dtype=torch.float16, layout=torch.channels_last):
        return self.frames.to(dtype, memory_format=layout), self.anchors


def time_ours(workload, outputs):
    generator, inputs = workload.ours(), workload.inputs()
    graph, tubelets = captured(partial(generator, *inputs))
    ms = eager_ms(graph.replay) / LENGTH
    outputs["ours"] = generator.first_window(*inputs), tubelets.clone()
    stages = generator.stages(*inputs, partial(replayed_ms, calls=2))
    return {"ms_per_frame": ms, "stages": stages, "choices": dict(fused_inception.choices)}


def time_baseline(workload, outputs, layout):
    generator, inputs = workload.eager(torch.float16, layout), workload.inputs(layout=layout)
    ms = eager_ms(partial(generator, *inputs), repeats=5) / LENGTH
    outputs["baseline"] = generator.first_window(*inputs), generator(*inputs)
    return {"ms_per_frame": ms, "stages": generator.stages(*inputs, partial(eager_ms, repeats=5))}


def errors(workload, outputs):
    """A box that rounds into another cell pools other features, so errors grow from window to window."""
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
    plain = torch.float32, torch.contiguous_format
    generator, inputs = workload.eager(*plain), workload.inputs(*plain)
    outputs["fp32"] = generator.first_window(*inputs), generator(*inputs)

    def between(first, second):
        (features, boxes), (true_features, true_boxes) = outputs[first], outputs[second]
        return {
            "features_relative": float((features - true_features).norm() / true_features.norm()),
            "first_window_most_pixels": float((boxes - true_boxes)[:, :, :WINDOW].abs().max()),
            "tubelets_mean_pixels": float((boxes - true_boxes).abs().mean()),
        }

    pairs = [("ours", "baseline"), ("ours", "fp32"), ("baseline", "fp32")]
    return {"_against_".join(pair): between(*pair) for pair in pairs if set(pair) <= set(outputs)}


@torch.no_grad()
def measure():
    torch.backends.cudnn.benchmark = True
    workload, outputs, results = Workload(), {}, {"weights": "random"}
    parts = {
        "ours": (time_ours,),
        "baseline_channels_last": (time_baseline, torch.channels_last),
        "baseline_channels_first": (time_baseline, torch.contiguous_format),
        "differences": (errors,),
    }
    for name, (part, *arguments) in parts.items():
        began = time.perf_counter()
        results[name] = attempt(part, workload, outputs, *arguments)
        print(f"{name} ({time.perf_counter() - began:.0f} s): {results[name]}", flush=True)
    ours, *baselines = (results[name].get("ms_per_frame") for name in list(parts)[:3])
    if ours and all(baselines):
        results |= {
            "ms_per_frame": ours,
            "baseline_ms_per_frame": min(baselines),
            "speedup": round(min(baselines) / ours, 2),
            "speedup_over_published": round(PUBLISHED_MS / ours),
        }
    return results
