"""Seconds from a new process's start to its first result, with the detector already cached."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.commands import engine_arguments
from benchmarks.record import parser, record

# The command itself, but it says when it has written its first frame, and then stops as on Ctrl-C.
UNTIL_FIRST_FRAME = """
import signal
from tubelet.cli.main import main
from tubelet.media.outputs import Outputs

def write(self, frame, write=Outputs.write):
    write(self, frame)
    if frame.index == 0:
        print("first frame", flush=True)
        signal.raise_signal(signal.SIGINT)

Outputs.write = write
main()
"""
# The command, and whether it is given YOLO11n.
CASES = (
    ("follow --box 500,160,530,230", False),
    ("track --mode live", True),
    ("track", True),
    ("track --mode live", False),
)


def seconds_until(command, expected):
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        line = child.stdout.readline()
        seconds = time.perf_counter() - began
        rest = child.stdout.read()
    if not line.startswith(expected):
        sys.exit(line + rest)
    return seconds


def measure(args):
    video = args.footage / "train/PETS09-S2L1/video.mp4"
    commands = {"--help": ([Path(sys.executable).with_name("tubelet"), "--help"], "usage")}
    for name, yolo in CASES:
        command = [
            sys.executable,
            "-c",
            UNTIL_FIRST_FRAME,
            *name.split(),
            video,
            *engine_arguments(args, yolo),
        ]
        commands[name + " --detector yolo11n.onnx" * yolo] = command, "first frame"
    for name, (command, expected) in commands.items():
        seconds = [seconds_until(command, expected) for _ in range(args.runs)]
        yield {"command": f"tubelet {name}", "median_s": statistics.median(seconds), "most_s": max(seconds)}


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=3)
    args = options.parse_args()
    record(args, "start-up", measure(args))


if __name__ == "__main__":
    main()
