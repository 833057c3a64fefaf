"""Kills a camera's run at random moments and restarts it each time. Needs mediamtx on PATH.

A local RTSP server shows a block parked in a zone, and another that keeps crossing a line. The run is the
command line's, but for its detector, which finds the blocks by their colours.
"""

import argparse
import contextlib
import csv
import functools
import io
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import tubelet
from benchmarks.record import record
from tests.media.cameras import publishing, rtsp_server, write_feed
from tubelet.cli.main import build_parser
from tubelet.cli.main import main as command
from tubelet.cli.progress import run_to_files
from tubelet.media.results import read_results

RATE, PERIOD, SIDE = 10, 4, 40  # frames a second; seconds for the way there and back; pixels
OPTIONS = (
    "--line 160,90,160,180 --zone 20,20,120,20,120,85,20,85 --events events.csv --tracks tracks.csv "
    "-o a.jsonl -o a.csv -o a.txt -o a.mp4 -o a.json -o a.xml"
)


def feed():
    ground = np.random.default_rng(0).integers(90, 130, (18, 32, 1), np.uint8).repeat(10, 0).repeat(10, 1)
    texture = np.random.default_rng(1).integers(0, 50, (5, 5, 1), np.uint8).repeat(8, 0).repeat(8, 1)
    for index in range(RATE * PERIOD):
        image, left = ground.repeat(3, 2), round(140 - 50 * np.cos(2 * np.pi * index / (RATE * PERIOD)))
        image[30 : 30 + SIDE, 50 : 50 + SIDE] = texture + np.uint8((200, 0, 0))
        image[110 : 110 + SIDE, left : left + SIDE] = texture + np.uint8((0, 200, 0))
        yield image


def detect(image):
    masks = [image[..., colour].astype(int) - image[..., 2] > 100 for colour in (0, 1)]
    boxes = [[x.min(), y.min(), x.max() + 1, y.max() + 1] for y, x in map(np.nonzero, masks) if len(x)]
    count = len(boxes)
    return tubelet.Detections(
        np.float32(boxes).reshape(-1, 4), np.full(count, 0.99, np.float32), np.zeros(count, int)
    )


def track():
    args = build_parser().parse_args(["track", "env:CAMERA", *OPTIONS.split()])
    sys.exit(run_to_files(args, functools.partial(tubelet.track, detector=detect, backend="cpu", threads=1)))


@contextlib.contextmanager
def running(folder, url, until):
    """A run, once `until(folder, when it began)` holds."""
    environment = os.environ | {"CAMERA": url, "PYTHONPATH": str(Path(__file__).parents[1])}
    arguments, began = [sys.executable, "-c", "from benchmarks.kills import track; track()"], time.time()
    with subprocess.Popen(arguments, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while not until(folder, began):
                if process.poll() is not None:
                    raise RuntimeError("the run ended by itself")
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def measure(scratch, moments):
    """moments: when to kill each run, as `running` takes it. A last run is stopped with SIGTERM."""
    folder, losses, broken = scratch / "recording", [], set()
    folder.mkdir()
    with rtsp_server(scratch) as url, publishing(url, write_feed(scratch / "feed.mp4", list(feed()), RATE)):
        for moment in moments:
            began = time.time()
            with running(folder, url, moment):
                killed = time.time()
            broken |= {path.name for path in folder.glob("[!.]*") if not opens(path)}
            if has_frames(folder, began):
                losses.append(lost_seconds(folder, killed))
        with running(folder, url, has_frames) as process:
            process.terminate()
            assert process.wait() == 0
    for path in folder.glob("a*.jsonl"):  # the formats that a kill loses
        again = [scratch / f"again{suffix}" for suffix in (".json", ".xml")]
        with contextlib.redirect_stdout(io.StringIO()):
            status = command(["replay", str(path), *(f"--output={each}" for each in again)])
        broken |= {path.name} if status or not all(map(opens, again)) else set()
    broken |= {path.name for path in folder.glob("[!.]*") if not opens(path)}
    events = [row for path in folder.glob("events*.csv") for row in rows(path)]
    return {
        "kills": len(moments),
        "recordings": len(list(folder.glob("a*.jsonl"))),
        "most_lost_results_s": max((results for results, _ in losses), default=0.0),
        "most_lost_video_s": max((video for _, video in losses), default=0.0),
        "events": len(events),
        "parked_entries": sum(row["event"] == "enter" for row in events),
        "repeated_events": repeats(events),
        "files_that_do_not_open": len(broken),
        "leftovers": len(list(folder.glob(".*"))),
    }


def has_frames(folder, since):
    with contextlib.suppress(OSError), (folder / "a.jsonl").open() as file:
        line = file.readline()
        return (
            line.endswith("\n") and datetime.fromisoformat(json.loads(line)["wall_time"]).timestamp() > since
        )
    return False


def lost_seconds(folder, killed):
    """Of the results, and of the video."""
    times = [frame.wall_time for frame in tubelet.read(folder / "a.jsonl")]
    video = folder / "a.mp4"
    drawn = sum(1 for _ in tubelet.open_source(video).pictures()) if video.exists() else 0
    return killed - times[-1], killed - times[max(drawn - 1, 0)]


def repeats(events):
    """An event is repeated if its like came less than half a period before."""
    times = sorted((row["event"], datetime.fromisoformat(row["wall_time"]).timestamp()) for row in events)
    return sum(a[0] == b[0] and b[1] - a[1] < PERIOD / 2 for a, b in itertools.pairwise(times))


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def opens(path):
    readers = {
        ".jsonl": read_results,
        ".txt": read_results,
        ".json": lambda path: json.loads(path.read_text()),
        ".xml": ElementTree.parse,
        ".mp4": lambda path: list(tubelet.open_source(path).pictures()),
    }
    try:
        if path.suffix == ".csv":
            return all(None not in (*row, *row.values()) for row in rows(path))
        readers[path.suffix](path)
    except (tubelet.TubeletError, ValueError, ElementTree.ParseError):
        return False
    return True


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--kills", type=int, default=20)
    options.add_argument("--seed", type=int, default=0)
    options.add_argument("--json", type=Path, help="a results file to keep the figures in")
    args = options.parse_args()
    chance = random.Random(args.seed)
    lives = [chance.uniform(0.5, 12) for _ in range(args.kills)]  # some end while the run is starting
    moments = [lambda _, began, life=life: time.time() > began + life for life in lives]
    with tempfile.TemporaryDirectory() as scratch:
        record(args, "kills", [{"seed": args.seed, **measure(Path(scratch), moments)}])


if __name__ == "__main__":
    main()
