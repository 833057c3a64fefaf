"""Peak memory of `tubelet track` on 1080p, for a clip and for the same clip ten times over. Linux only."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av

from benchmarks.footage import parser


def repeat(source, frames, times, path):
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1920, height=1080)
        for _ in range(times):
            with av.open(source) as video:
                for frame in itertools.islice(video.decode(video=0), frames):
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")))
        out.mux(stream.encode())


def peak_megabytes(*arguments):
    child = subprocess.Popen([Path(sys.executable).with_name("tubelet"), "track", *arguments])
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("tubelet track failed")
    return usage.ru_maxrss / 1000


def main():
    options = parser(__doc__)
    options.add_argument("--frames", type=int, default=120, help="of the short clip")
    options.add_argument("--precision", default="auto")
    args = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        video = Path(scratch, "in.mp4")
        more = ["--precision", args.precision, "-o", Path(scratch, "a.jsonl"), "-o", Path(scratch, "a.mp4")]
        for times in (1, 10):
            repeat(args.footage / "train/MOT17-09/video.mp4", args.frames, times, video)
            peak = peak_megabytes(video, *more, *(["--bundle", args.bundle] if args.bundle else []))
            print(f"{args.frames * times} frames: {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
