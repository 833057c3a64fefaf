"""Whole commands on small and large inputs: seconds from the process's start to its end, and peak memory."""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.record import parser, record

# The command itself, which then prints its peak.
COMMAND = """
import sys
from tubelet.cli.main import main
status = main()
from tubelet.bench.machine import peak_megabytes
print(peak_megabytes())
sys.exit(status)
"""
SHORT = Path(__file__).parents[1] / "tubelet/engine/sample.mp4"
SMALL, LARGE = "train/TUD-Stadtmitte", "train/MOT17-09"
CROWD, REPEATS, COPIES = "train/MOT16-04-6fps", 20, 20


def engine_arguments(args, detector=True):
    """detector: YOLO11n in place of the default one."""
    if detector and not args.models:
        raise SystemExit("give the folder that holds yolo11n.onnx with --models")
    bundle = ["--bundle", args.bundle] if args.bundle else []
    return [*bundle, *(["--detector", args.models / "yolo11n.onnx"] if detector else [])]


def run(*arguments):
    def clocks():
        return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    before = clocks()
    done = subprocess.run([sys.executable, "-c", COMMAND, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    seconds, processor = (clocks() - before).tolist()
    return {"seconds": seconds, "processor_s": processor, "peak_MB": float(done.stdout.split()[-1])}


def write_pair(truth, times, folder):
    """The truth so many times over, under new ids, and tracks that are a few pixels off it."""
    rows = np.loadtxt(truth, delimiter=",")[:, :7]
    rows = rows[rows[:, 6] > 0]
    step = np.pad(rows[:, :2].max(0), (0, 5))
    rows = np.concatenate([rows + turn * step for turn in range(times)])
    np.savetxt(folder / "gt.txt", rows, "%g", ",")
    rows[:, 2:4] += np.random.default_rng(0).normal(0, 4, (len(rows), 2))
    np.savetxt(folder / "tracks.txt", rows, "%g", ",")
    return len(rows)


def cases(args, scratch):
    """The command as it is shown, its input, and its arguments."""
    yolo, jsonl = engine_arguments(args), ["-o", scratch / "out.jsonl"]
    for name, box in ((SMALL, "88,99,149,317"), (LARGE, "260,450,362,712")):
        source, shown = args.footage / name, Path(name).name
        yield "track -o .jsonl", shown, ["track", source, *yolo, *jsonl]
        for suffix in (".mp4", ".html"):
            yield f"track -o {suffix}", shown, ["track", source, *yolo, "-o", scratch / f"out{suffix}"]
        yield "follow", shown, ["follow", source, "--box", box, *engine_arguments(args, False), *jsonl]
    for shown, video, copies in (
        (f"{COPIES} short clips", SHORT, COPIES),
        (f"2 x {Path(LARGE).name}", args.footage / LARGE / "video.mp4", 2),
    ):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for number in range(copies):
            shutil.copyfile(video, folder / f"{number}.mp4")
        yield "batch", shown, ["batch", folder, "-o", folder / "results", *yolo]
    for name, times in ((SMALL, 1), (CROWD, REPEATS)):
        boxes = write_pair(args.footage / name / "gt/gt.txt", times, scratch)
        yield "eval", f"{boxes:,} boxes", ["eval", scratch / "gt.txt", scratch / "tracks.txt"]


def measure(args):
    with tempfile.TemporaryDirectory() as scratch:
        run("track", SHORT, *engine_arguments(args))  # so that the detector's stages are in the cache
        for command, shown, arguments in cases(args, Path(scratch)):
            if not args.only or arguments[0] in args.only:
                yield {"command": command, "input": shown, **run(*arguments)}


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=["track", "follow", "batch", "eval"])
    args = options.parse_args()
    record(args, "commands", measure(args))


if __name__ == "__main__":
    main()
