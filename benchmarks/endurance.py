"""Memory and processor time along one stream: a still scene that objects cross now and then. Linux only.

`--frames 1000000` is over four hours of video. With `--camera` the outputs grow in place and are synced.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import tubelet
from benchmarks.record import record
from tests.engine.scenes import NOTHING, Scene
from tubelet.media.outputs import Outputs
from tubelet.media.source import Picture, Source

RATE, PERIOD, VISIT = 60, 6000, 100  # frames: a second; from one visit to the next; of a visit
SCENE = Scene()


class Endless(Source):
    name, files, width, height, frame_rate, length = "scenes", (), 240, 80, RATE, None

    def __init__(self, frames, live):
        self.frames, self.live = frames, live

    def pictures(self):
        for index in range(self.frames):
            # A new array each time, or a frame that is never let go would cost nothing.
            image = SCENE.image(index % PERIOD) if index % PERIOD < VISIT else SCENE.background.copy()
            yield Picture(image, index / RATE, index, 1e9 + index / RATE if self.live else None)


def detect(image):
    return NOTHING if np.array_equal(image, SCENE.background) else SCENE.detect(image)


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(args):
    source, step, began = Endless(args.frames, args.camera), max(1, args.frames // 10), time.process_time()
    counter = tubelet.Counter(lines=[(120, 0, 120, 80)], zones=[(0, 0, 40, 0, 40, 80, 0, 80)])
    with tempfile.TemporaryDirectory() as scratch:
        tables = {name: Path(scratch, f"{name}.csv") for name in ("events", "tracks")}
        with Outputs([Path(scratch, "a.jsonl")], source, counter=counter, **tables) as outputs:
            for frame in tubelet.track(source, mode=args.mode, detector=detect, backend="cpu", threads=1):
                outputs.write(frame)
                if (frame.index + 1) % step == 0:
                    each, began = 1000 * (time.process_time() - began) / step, time.process_time()
                    ids = outputs.labels.total()
                    yield {"frames": frame.index + 1, "ids": ids, "MB": megabytes(), "processor_ms": each}


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--frames", type=int, default=30_000)
    options.add_argument("--mode", default="clip")
    options.add_argument("--camera", action="store_true")
    options.add_argument("--json", type=Path, help="a results file to keep the figures in, beside its others")
    args = options.parse_args()
    record(args, f"endurance, {args.mode}" + ", camera" * args.camera, measure(args))


if __name__ == "__main__":
    main()
