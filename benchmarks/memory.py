"""Peak memory of `tubelet track` on 1080p, for a clip and for the same clip ten times over."""

import itertools
import tempfile
from pathlib import Path

import av

from benchmarks.commands import LARGE, engine_arguments, run
from benchmarks.record import parser, record

# How many times over, the detector, the mode and the output.
CASES = (
    (1, "yolo11n", "live", ".jsonl"),
    (1, "yolo11n", "clip", ".jsonl"),
    (1, "detr-r50", "clip", ".jsonl"),
    (1, "yolo11n", "clip", ".mp4"),
    (10, "yolo11n", "clip", ".mp4"),
)


def repeat(source, frames, times, path):
    """The first frames, from a keyframe on, are copied with no decoding."""
    with av.open(path, "w") as out:
        for turn in range(times):
            with av.open(source) as video:
                given = video.streams.video[0]
                stream = out.streams.video[0] if turn else out.add_stream_from_template(given)
                packets = list(itertools.islice(video.demux(given), frames))
                shift = turn * (max(each.pts for each in packets) + packets[0].duration - packets[0].pts)
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    out.mux(packet)


def measure(args):
    with tempfile.TemporaryDirectory() as scratch:
        video = Path(scratch, "in.mp4")
        for times, detector, mode, suffix in CASES:
            repeat(args.footage / LARGE / "video.mp4", args.frames, times, video)
            options = [*engine_arguments(args, detector == "yolo11n"), "--precision", args.precision]
            figures = run("track", video, *options, "--mode", mode, "-o", Path(scratch, f"out{suffix}"))
            row = {"frames": args.frames * times, "detector": detector, "mode": mode, "output": suffix}
            yield row | {"peak_MB": figures["peak_MB"]}


def main():
    options = parser(__doc__)
    options.add_argument("--frames", type=int, default=81, help="of the short clip")
    options.add_argument("--precision", default="auto")
    args = options.parse_args()
    record(args, "memory", measure(args))


if __name__ == "__main__":
    main()
