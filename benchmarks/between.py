"""A frame between keyframes, beside a nano-sized detector with random weights on the same runtime.

Tubelet's side is a whole live `push`, resizing included. The detector's is its network alone.
"""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from benchmarks.nano import SIDE, nano_detector
from benchmarks.record import parser, record
from tubelet import Engine
from tubelet.bench.scene import Scene
from tubelet.bundles.sessions import open_session, usable_cores
from tubelet.media.reader import open_source

TURNS, TURN = 5, 10  # the sides take turns, so that a slow spell of the machine falls on all of them


def compare(args):
    source = open_source(args.footage / "train/PETS09-S2L1")
    images = [picture.image for picture in itertools.islice(source.pictures(), TURNS * TURN)]
    pixels = np.random.default_rng(0).random((1, 3, SIDE, SIDE), np.float32)
    model, gflop = nano_detector()
    for threads in args.threads:
        with tempfile.TemporaryDirectory() as scratch:
            onnx.save(model, Path(scratch, "nano.onnx"))
            nano = open_session(Path(scratch, "nano.onnx"), threads=threads)
        engine = Engine(args.bundle, backend="cpu", precision="fp32", threads=threads)
        # A stream that follows runs the program of any live one, and never has another keyframe.
        sides = {n: engine.follow(Scene(source.width, source.height, n).boxes(0)).push for n in args.objects}
        ms = median_ms({**sides, "nano": lambda _, nano=nano: nano.run(None, {"pixels": pixels})}, images)
        for count in args.objects:
            yield {
                "threads": threads,
                "objects": count,
                "frame_ms": ms[count],
                "nano_GFLOP": gflop,
                "nano_ms": ms["nano"],
                "share_of_nano": ms[count] / ms["nano"],
            }


def median_ms(sides, images):
    seconds = {name: [] for name in sides}
    for first, (name, work) in itertools.product(range(0, len(images), TURN), sides.items()):
        for image in images[first : first + TURN]:
            began = time.perf_counter()
            work(image)
            seconds[name].append(time.perf_counter() - began)
    return {name: 1000 * statistics.median(each) for name, each in seconds.items()}


def main():
    options = parser(__doc__)
    options.add_argument("--objects", type=int, nargs="+", default=[20, 300])
    options.add_argument("--threads", type=int, nargs="+", default=sorted({1, usable_cores()}))
    args = options.parse_args()
    record(args, "between keyframes", compare(args))


if __name__ == "__main__":
    main()
