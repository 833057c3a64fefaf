"""Memory and processor time per frame along one stream, whose objects keep coming and going. Linux only.

The default takes a minute or two. `--frames 100000` takes ten times as long.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import tubelet
from tests.engine.scenes import Scene
from tubelet.media.outputs import Outputs
from tubelet.media.source import Picture, Source

SHOT = 50  # frames until other objects take over
SCENES = Scene(0), Scene(1)


class Endless(Source):
    name, files, width, height, frame_rate, length = "scenes", (), 240, 80, 25, None

    def __init__(self, frames):
        self.frames = frames

    def pictures(self):
        for index in range(self.frames):
            image = SCENES[index // SHOT % 2].image(index % (2 * SHOT))
            yield Picture(image, index / self.frame_rate, index)


def detect(image):
    """The second shot's objects are of another class, so each shot starts new tracks."""
    index = int(image[0, 0, 1])
    return SCENES[index // SHOT].detections(index, class_ids=index // SHOT)


def megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--frames", type=int, default=10_000)
    options.add_argument("--mode", default="clip")
    args = options.parse_args()
    source, step, began = Endless(args.frames), args.frames // 10, time.process_time()
    counter = tubelet.Counter(lines=[(120, 0, 120, 80)], zones=[(0, 0, 40, 0, 40, 80, 0, 80)])
    with tempfile.TemporaryDirectory() as scratch:
        tables = {name: Path(scratch, f"{name}.csv") for name in ("events", "tracks")}
        with Outputs([Path(scratch, "a.jsonl")], source, counter=counter, **tables) as outputs:
            for frame in tubelet.track(source, mode=args.mode, detector=detect, backend="cpu", threads=1):
                outputs.write(frame)
                if (frame.index + 1) % step == 0:
                    each, began = 1000 * (time.process_time() - began) / step, time.process_time()
                    tracks = outputs.labels.total()
                    print(
                        f"{frame.index + 1} frames, {tracks} ids: {megabytes():.1f} MB, {each:.2f} ms each",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
