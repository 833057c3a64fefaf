"""Accuracy and throughput of Tubelet and the peers with YOLO11n, as the detector runs less often.

HOTA is of clip mode on `val`, the peers' as `benchmarks.peers` wrote it. Throughput is of MOT16-11.
"""

import json
from pathlib import Path

import tubelet
from benchmarks.footage import open_engine
from benchmarks.peers import track_with_detector
from benchmarks.record import RESULTS, parser, record
from benchmarks.speed import BUSIEST, PEER_FRAMES, frames_per_second
from benchmarks.tracking import score

EFFORTS = (0.5, 1, 2)


def points(args):
    engine, source = open_engine(args, "yolo11n"), args.footage / "val" / BUSIEST
    for effort in EFFORTS:
        hota = score(engine, args.footage, "val", effort=effort)["HOTA"]
        speed = frames_per_second(tubelet.track(source, engine=engine, classes=["person"], effort=effort))
        yield {
            "tracker": "Tubelet",
            "setting": "default" if effort == 1 else f"effort {effort}",
            "HOTA": hota,
            "fps": speed,
        }
    peers = json.loads(args.peers.read_text())["peers"]["rows"]
    for peer in sorted(peers, key=lambda peer: peer["tracker"]):
        if (peer["detector"], peer["mode"]) == ("yolo11n", "clip"):
            name, rate = peer["tracker"], peer["rate"]
            speed = frames_per_second(
                track_with_detector(engine, source, name, rate), PEER_FRAMES * (2 if rate else 1)
            )
            setting = f"{rate} a second" if rate else "every frame"
            yield {"tracker": name, "setting": setting, "HOTA": peer["HOTA"], "fps": speed}


def main():
    options = parser(__doc__)
    options.add_argument("--peers", type=Path, default=RESULTS / "peers.json", help="the peers' scores")
    args = options.parse_args()
    record(args, "tradeoff", points(args))


if __name__ == "__main__":
    main()
