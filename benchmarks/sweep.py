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
from tubelet import Engine, open_source
from tubelet.bench.scene import Scene
from tubelet.bench.tracking import Workload, measure
from tubelet.media.formats import FORMATS
from tubelet.media.outputs import Outputs

USUAL = Workload(frames=60, detector=False)
SIZES = (426, 240), (1920, 1080), (3840, 2160)
WORKLOADS = (
    USUAL,
    replace(USUAL, frames=10 * USUAL.frames),
    *(replace(USUAL, size=size) for size in SIZES),
    *(replace(USUAL, objects=objects) for objects in (1, 100, 500)),
    replace(USUAL, streams=8),
    *(replace(USUAL, mode="live", objects=objects) for objects in (20, 500)),
    replace(USUAL, mode="live", streams=8),
    *(replace(USUAL, mode="follow", objects=objects) for objects in (1, 20, 100)),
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
    """Milliseconds of processor time a frame, with the closing of the file."""
    engine = Engine(args.bundle, backend="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        for scene in WRITTEN:
            scene.write(Path(scratch, "scene.mp4"), 30)
            source, stream, frames = (
                open_source(Path(scratch, "scene.mp4")),
                engine.stream(detector=False),
                [],
            )
            for picture in source.pictures():
                frames += stream.push(picture.pixels, detections=scene.detections(picture.index))
            row = {"size": f"{scene.width}x{scene.height}", "objects": scene.objects}
            for suffix in FORMATS:
                began = time.process_time()
                with Outputs([Path(scratch, f"out{suffix}")], source) as outputs:
                    for frame in frames:
                        outputs.write(frame)
                row[f"{suffix}_ms"] = 1000 * (time.process_time() - began) / len(frames)
            yield row


def main():
    parts, options = {"sweep": tracking, "writers": writers}, parser(__doc__)
    options.add_argument("--only", choices=parts)
    args = options.parse_args()
    for name in [args.only] if args.only else parts:
        record(args, name, parts[name](args))


if __name__ == "__main__":
    main()
