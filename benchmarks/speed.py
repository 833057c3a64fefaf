"""Frames a second at default settings, decoding included, beside ByteTrack detecting every frame."""

import statistics
import time
from contextlib import closing
from functools import partial

import tubelet
from benchmarks.footage import PEDESTRIANS, open_engine
from benchmarks.peers import track_with_detector
from benchmarks.record import parser, record
from tubelet.api import Run

BUSIEST = "MOT16-11"
# Tubelet's detector, the peer's, and the sequence.
CASES = (
    *(("yolo11n", "yolo11n", name) for name in PEDESTRIANS["val"]),
    ("yolox-nano", "yolox-nano", BUSIEST),
    ("detr-r50", "yolo11n", BUSIEST),
)
PEER_FRAMES = 150  # its time hardly depends on the picture
DETR_FRAMES = 150


def frames_per_second(frames, most=None):
    with closing(frames):
        began, count = time.perf_counter(), 0
        for count, _ in enumerate(frames, 1):
            if count == most:
                if not isinstance(frames, Run):
                    break
                frames.stop()  # clip mode has worked on later frames already, so they count too
        return count / (time.perf_counter() - began)


def in_turns(sides, turns):
    """sides: a maker of runs and the most frames, by name. They take turns, so a slow spell falls on all."""
    speeds = [
        {name: frames_per_second(start(), most) for name, (start, most) in sides.items()}
        for _ in range(turns)
    ]
    return {name: statistics.median(each[name] for each in speeds) for name in sides}


def compare(args):
    engines = {}
    for ours, theirs, name in (case for case in CASES if case[0] in args.detectors):
        source = args.footage / "val" / name
        for detector in {ours, theirs} - engines.keys():
            engines[detector] = open_engine(args, detector)
            frames_per_second(tubelet.track(source, engine=engines[detector], mode="live"), 2)  # warms it
            frames_per_second(track_with_detector(engines[detector], source, "ByteTrack"), 2)
        track = partial(tubelet.track, source, engine=engines[ours], classes=["person"])
        most = DETR_FRAMES if ours == "detr-r50" else None
        sides = {mode: (partial(track, mode=mode), most) for mode in ("clip", "live")}
        sides["peer"] = partial(track_with_detector, engines[theirs], source, "ByteTrack"), PEER_FRAMES
        speeds = in_turns(sides, 1 if most else args.turns)
        yield {
            "sequence": name,
            "detector": ours,
            "precision": engines[ours].backend.precision if most else "fp32",
            "peer_detector": theirs,
            **{f"{side}_fps": speed for side, speed in speeds.items()},
            **{f"{mode}_times_peer": speeds[mode] / speeds["peer"] for mode in ("clip", "live")},
        }


def main():
    options = parser(__doc__)
    options.add_argument("--detectors", nargs="+", default=[case[0] for case in CASES])
    options.add_argument("--turns", type=int, default=3, help="the median of so many is kept")
    args = options.parse_args()
    record(args, "speed", compare(args))


if __name__ == "__main__":
    main()
