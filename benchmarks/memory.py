"""Peak memory of `tubelet track` on 1080p, for a clip and for the same clip ten times over."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import av

from benchmarks.record import parser, record

# The command itself, which then prints its peak.
TRACK = """
import sys
from tubelet.cli.main import main
from tubelet.bench.machine import peak_megabytes
status = main()
print(peak_megabytes())
sys.exit(status)
"""


def repeat(source, frames, times, path):
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1920, height=1080)
        for _ in range(times):
            with av.open(source) as video:
                for frame in itertools.islice(video.decode(video=0), frames):
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")))
        out.mux(stream.encode())


def measure(args):
    with tempfile.TemporaryDirectory() as scratch:
        video = Path(scratch, "in.mp4")
        command = [sys.executable, "-c", TRACK, "track", video, "--precision", args.precision]
        command += ["-o", Path(scratch, "a.jsonl"), "-o", Path(scratch, "a.mp4")]
        command += ["--bundle", args.bundle] if args.bundle else []
        for times in (1, 10):
            repeat(args.footage / "train/MOT17-09/video.mp4", args.frames, times, video)
            printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            yield {
                "frames": args.frames * times,
                "precision": args.precision,
                "peak_MB": float(printed.split()[-1]),
            }


def main():
    options = parser(__doc__)
    options.add_argument("--frames", type=int, default=80, help="of the short clip")
    options.add_argument("--precision", default="auto")
    args = options.parse_args()
    record(args, "memory", measure(args))


if __name__ == "__main__":
    main()
