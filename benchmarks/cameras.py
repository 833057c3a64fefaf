"""How many 1080p cameras at 30 frames a second the cores keep up with, from so many streams at once.

Each is a file that is read as fast as it will go, in live mode with YOLO11n. The scenes are `idle`'s.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tubelet
from benchmarks.footage import open_engine
from benchmarks.idle import RATE, write_still
from benchmarks.record import parser, record

SECONDS = 17  # of each stream


def rows(args):
    engine, busy = open_engine(args, "yolo11n", threads=1), args.footage / "train/MOT17-09/video.mp4"

    def watch(path):
        source = tubelet.open_source(path)
        source.select(0, SECONDS)
        return sum(1 for _ in tubelet.track(source, engine=engine, mode="live", images=False))

    with tempfile.TemporaryDirectory() as scratch:
        write_still(busy, still := Path(scratch, "still.mp4"))
        for scene, path, streams in (("busy", busy, 3), ("still", still, 10)):
            began = time.perf_counter()
            with ThreadPoolExecutor(streams) as threads:
                fps = sum(threads.map(watch, [path] * streams)) / (time.perf_counter() - began)
            yield {"scene": scene, "streams": streams, "fps": fps, "cameras": fps / RATE}


def main():
    args = parser(__doc__).parse_args()
    record(args, "cameras at once", rows(args))


if __name__ == "__main__":
    main()
