"""Frames a second at default settings, beside DETR on every frame plus ByteTrack. Decoding is included."""

import time
from contextlib import closing

import tubelet
from benchmarks.peers import track_with_detector
from benchmarks.record import parser, record
from tubelet.api import Run


def frames_per_second(frames, most=None):
    """Also the number of frames, and of keyframes among them."""
    with closing(frames):
        began, keyframes = time.perf_counter(), []
        for frame in frames:
            keyframes.append(frame.keyframe)
            if len(keyframes) == most:
                if not isinstance(frames, Run):
                    break
                frames.stop()  # clip mode has worked on later frames already, so they count too
        return len(keyframes) / (time.perf_counter() - began), len(keyframes), sum(keyframes)


def compare(args):
    engines = [tubelet.Engine(args.bundle, backend="cpu", precision=each) for each in ("fp32", "auto")]
    for sequence in args.sequences:
        source, peers = args.footage / sequence, {}
        for engine in {engine.backend.precision: engine for engine in engines}.values():
            precision = engine.backend.precision
            frames_per_second(track_with_detector(engine, source, "ByteTrack"), 2)  # warms it for both sides
            peer = track_with_detector(engine, source, "ByteTrack")
            peers[precision], peer_frames, _ = frames_per_second(peer, args.peer_frames)
            ours, frames, keyframes = frames_per_second(tubelet.track(source, engine=engine), args.frames)
            yield {
                "sequence": source.name,
                "precision": precision,
                "frames": frames,
                "keyframes": keyframes,
                "fps": ours,
                "peer_frames": peer_frames,
                "peer_fps": peers[precision],
                "times_peer": ours / peers[precision],
                "times_fp32_peer": ours / peers["fp32"],
            }


def main():
    options = parser(__doc__)
    options.add_argument("--sequences", nargs="+", default=["train/PETS09-S2L1", "train/MOT17-09"])
    options.add_argument("--frames", type=int, help="for Tubelet; default: all")
    options.add_argument("--peer-frames", type=int, default=24, help="its time hardly depends on the picture")
    args = options.parse_args()
    record(args, "speed", compare(args))


if __name__ == "__main__":
    main()
