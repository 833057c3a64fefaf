"""How cost grows with frame size, objects, streams and length, and what each writer adds.

The videos are generated. The detector is left out: its cost hardly depends on these, and would hide the rest.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.record import parser, record
from tubelet import Engine, follow
from tubelet.bench.scene import Scene
from tubelet.bench.tracking import Workload, measure
from tubelet.media.formats import FORMATS
from tubelet.media.outputs import Outputs

USUAL = Workload(frames=90, detector=False)
SIZES = (426, 240), (854, 480), (1920, 1080), (3840, 2160)
WORKLOADS = (
    USUAL,
    replace(USUAL, frames=10 * USUAL.frames),
    *(replace(USUAL, size=size) for size in SIZES),
    *(replace(USUAL, objects=objects) for objects in (1, 100, 500)),
    *(replace(USUAL, streams=streams) for streams in (4, 16)),
    *(replace(USUAL, mode="live", objects=objects) for objects in (1, 20, 100, 500)),
    *(replace(USUAL, mode="live", streams=streams) for streams in (4, 16)),
    *(replace(USUAL, mode="follow", objects=objects) for objects in (1, 20, 500)),
)
WRITTEN = Scene(1280, 720, 20), Scene(1280, 720, 500), Scene(3840, 2160, 20)


def tracking(args):
    for workload in WORKLOADS:  # each in a new process, so that the peak of memory is its own
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results = process.submit(measure, workload, bundle=args.bundle, backend="cpu").result()
        yield {
            "mode": workload.mode,
            "size": "{}x{}".format(*workload.size),
            "objects": workload.objects,
            "streams": workload.streams,
            "frames": workload.frames,
            "tracked": round(results["objects"]),
            "fps": results["frames_per_second"],
            "processor_ms": results["cpu_ms_per_frame"],
            "peak_MB": results["peak_megabytes"],
        }


def writers(args):
    """Milliseconds a frame, with the closing of the file."""
    engine = Engine(args.bundle, backend="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        for scene in WRITTEN:
            scene.write(Path(scratch, "scene.mp4"), 30)
            run = follow(Path(scratch, "scene.mp4"), scene.boxes(0), engine=engine)
            frames, row = list(run), {"size": f"{scene.width}x{scene.height}", "objects": scene.objects}
            for suffix in FORMATS:
                began = time.perf_counter()
                with Outputs([Path(scratch, f"out{suffix}")], run.source) as outputs:
                    for frame in frames:
                        outputs.write(frame)
                row[f"{suffix}_ms"] = 1000 * (time.perf_counter() - began) / len(frames)
            yield row


def main():
    args = parser(__doc__).parse_args()
    record(args, "sweep", tracking(args))
    record(args, "writers", writers(args))


if __name__ == "__main__":
    main()
