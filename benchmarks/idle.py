"""The processor time of a 1080p camera at 30 frames a second, still and busy, beside that of decoding it.

The still scene is a minute of one real frame with people in it, under sensor noise. The busy one is MOT17-09.
"""

import tempfile
import time
from collections import deque
from pathlib import Path

import av
import numpy as np

import tubelet
from benchmarks.footage import open_engine
from benchmarks.record import parser, record
from tubelet.bundles.sessions import usable_cores

RATE, SECONDS, NOISE = 30, 60, 4


def write_still(source, path):
    """Two seconds are encoded, as a camera would at 4 Mbit/s, and then repeated."""
    random = np.random.default_rng(0)
    with av.open(source) as video:
        planes = next(video.decode(video=0)).to_ndarray()
    with av.open(path, "w") as out:
        options = {"preset": "veryfast", "bf": "0", "b": "4M"}
        stream, packets = out.add_stream("libx264", RATE, options, width=1920, height=1080), []
        for _ in range(2 * RATE):
            noisy = planes + NOISE * random.standard_normal(planes.shape, np.float32)
            packets += stream.encode(
                av.VideoFrame.from_ndarray(noisy.clip(0, 255).astype(np.uint8), "yuv420p")
            )
        packets += stream.encode()
        for number in range(SECONDS * RATE):
            model = packets[number % len(packets)]
            packet = av.Packet(bytes(model))
            packet.stream, packet.time_base, packet.is_keyframe = stream, model.time_base, model.is_keyframe
            packet.pts = packet.dts = number
            out.mux(packet)


def processor_seconds(work):
    began = time.process_time()
    return work(), time.process_time() - began


def rows(args):
    engine, busy = open_engine(args, "yolo11n", threads=1), args.footage / "train/MOT17-09/video.mp4"
    with tempfile.TemporaryDirectory() as scratch:
        write_still(busy, still := Path(scratch, "still.mp4"))
        for scene, path in (("still", still), ("busy", busy)):
            _, decoding = processor_seconds(lambda path=path: deque(tubelet.open_source(path).pictures(), 0))
            for mode in ("live", "clip"):
                run = tubelet.track(path, engine=engine, mode=mode, classes=["person"], images=False)
                frames, seconds = processor_seconds(lambda run=run: list(run))
                cores = seconds * RATE / len(frames)
                yield {
                    "scene": scene,
                    "mode": mode,
                    "seconds": len(frames) / RATE,
                    "detector_calls": sum(frame.keyframe for frame in frames),
                    "sets_of_ids": len({tuple(frame.ids) for frame in frames}),
                    "times_decoding": seconds / decoding,
                    "cores": cores,
                    "cameras": usable_cores() / cores,
                }


def main():
    args = parser(__doc__).parse_args()
    record(args, "cameras", rows(args))


if __name__ == "__main__":
    main()
