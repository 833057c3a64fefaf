"""Accuracy and throughput of Tubelet and the peers on the val pedestrians, as the detector runs less often.

HOTA is of clip mode on the cached detections; the peers' is read from what `benchmarks.peers` wrote.
Throughput is measured here, with the same detector graph for all.
"""

import json
from pathlib import Path

import tubelet
from benchmarks.footage import detection_files
from benchmarks.peers import track_with_detector
from benchmarks.record import RESULTS, parser, record
from benchmarks.speed import frames_per_second
from benchmarks.tracking import MIN_SCORE
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import Rows

INTERVALS = (1, 5, "auto", 10, 20)
TIMED, KEYFRAMES = "val/ETH-Sunnyday", 12


def hota(engine, footage, every):
    options = {"engine": engine, "every": every, "min_score": MIN_SCORE["val"]}
    pairs = [
        (sequence, Rows.from_frames(tubelet.track(sequence.source, detections=path, **options)))
        for sequence, path in detection_files(footage, "val", "detr-r50")
    ]
    return float(score_tracks(pairs).combined.hota)


def points(args):
    peers = json.loads(args.peers.read_text())["peers"]["rows"]
    engine, source = tubelet.Engine(args.bundle, backend="cpu"), args.footage / TIMED
    frames_per_second(track_with_detector(engine, source, "ByteTrack"), 2)  # warms the detector

    def point(tracker, every, score, run):
        fps, _, _ = frames_per_second(run, None if every == "auto" else KEYFRAMES * every)
        return {
            "tracker": tracker,
            "every": every,
            "precision": engine.backend.precision,
            "HOTA": score,
            "fps": fps,
        }

    for every in INTERVALS:
        score = hota(engine, args.footage, every)
        yield point("Tubelet", every, score, tubelet.track(source, engine=engine, every=every))
    for peer in sorted(peers, key=lambda peer: peer["tracker"]):
        if (peer["detections"], peer["split"]) == ("detr-r50", "val") and peer["every"] in INTERVALS:
            name, every = peer["tracker"], peer["every"]
            yield point(name, every, peer["clip_hota"], track_with_detector(engine, source, name, every))


def main():
    options = parser(__doc__)
    options.add_argument("--peers", type=Path, default=RESULTS / "peers.json", help="the peers' scores")
    args = options.parse_args()
    record(args, "tradeoff", points(args))


if __name__ == "__main__":
    main()
