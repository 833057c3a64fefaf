"""Frames a second at default settings, beside the same detector graph on every frame. Decoding is included."""

import itertools
import time
from contextlib import closing

import tubelet
from benchmarks.footage import parser
from tubelet.engine.inputs import stream_options
from tubelet.media.reader import open_source, read_ahead


def every_frame(engine, source):
    """The detector and its NMS alone: no tracker could add less."""
    tensors = stream_options(engine.bundle.manifest, "live", 1, 1, None, None, True).tensors()
    for picture in read_ahead(open_source(source)):
        yield engine.backend.run("detect.rgb", [{**tensors, "image": picture.image}])


def frames_per_second(frames, most=None):
    with closing(frames):
        began = time.perf_counter()
        count = sum(1 for _ in itertools.islice(frames, most))
        return count / (time.perf_counter() - began)


def main():
    options = parser(__doc__)
    options.add_argument("--sequence", default="train/PETS09-S2L1")
    options.add_argument("--precision", nargs="+", default=["auto"], choices=["auto", "fp32", "fp16", "int8"])
    options.add_argument(
        "--baseline-frames", type=int, default=60, help="its time does not depend on the picture"
    )
    args = options.parse_args()
    source = args.footage / args.sequence
    for precision in args.precision:
        engine = tubelet.Engine(args.bundle, precision=precision)
        frames_per_second(every_frame(engine, source), 2)  # loads and warms the detector for both sides
        baseline = frames_per_second(every_frame(engine, source), args.baseline_frames)
        ours = frames_per_second(tubelet.track(source, engine=engine))
        name = f"{engine.backend.name} {engine.backend.precision}"
        print(
            f"{name}: {ours:.1f} frames a second; every frame {baseline:.2f}; {ours / baseline:.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
