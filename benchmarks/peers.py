"""HOTA of the trackers of roboflow's `trackers` package, on the cached detections."""

import itertools
from contextlib import closing
from typing import NamedTuple

import numpy as np
import supervision
from trackers import BoTSORTTracker, ByteTrackTracker, OCSORTTracker

from benchmarks.footage import hota, pedestrians, with_mean
from benchmarks.record import parser, record
from tubelet.engine.options import stream_options
from tubelet.engine.planes import frame_inputs
from tubelet.media.mot import Rows, read_rows
from tubelet.media.read_ahead import read_ahead
from tubelet.media.reader import open_source

PEERS = {"ByteTrack": ByteTrackTracker, "OC-SORT": OCSORTTracker, "BoT-SORT": BoTSORTTracker}
# The scores tried for starting a track, and the detector calls a second, where None is every frame.
THRESHOLDS = {"yolo11n": (0.25, 0.4, 0.55), "yolox-nano": (0.25, 0.4, 0.55), "detr-r50": (0.9, 0.95, 0.98)}
RATES = {"yolo11n": (None, 10, 3), "yolox-nano": (None,), "detr-r50": (None,)}
LONGEST_FILL = 0.7  # seconds


class PeerFrame(NamedTuple):
    keyframe: bool
    tracks: list


def interval(frame_rate, rate):
    return max(round(frame_rate / rate), 1) if rate else 1


def make_peer(name, frame_rate, threshold):
    start = {} if name == "OC-SORT" else {"track_activation_threshold": threshold}
    return PEERS[name](frame_rate=frame_rate, high_conf_det_threshold=threshold, **start)


def update(peer, found, picture):
    """The confirmed tracks' ids and boxes. Only BoT-SORT reads the picture, for the camera's motion."""
    tracked = peer.update(found, picture.image[..., ::-1] if isinstance(peer, BoTSORTTracker) else None)
    return [(i, box) for i, box in zip(tracked.tracker_id.tolist(), tracked.xyxy, strict=True) if i >= 0]


def track_with_detector(engine, path, name, rate=None):
    """A peer for timing, with all that the engine does for its own detector: decoding on another thread,
    scaling there from the decoder's planes, and the same graphs on all cores.
    """
    manifest, source = engine.bundle.manifest, open_source(path)
    options, every = stream_options(manifest, classes=["person"]), interval(source.frame_rate, rate)
    tensors = {"options": options.columns(manifest, manifest.policy), "ignore": options.ignore[None]}
    tensors |= options.class_tensors(manifest)
    scale = np.tile(
        [source.width / manifest.settings["width"], source.height / manifest.settings["height"]], 2
    )
    peer, tracks, inputs = make_peer(name, source.frame_rate / every, manifest.policy.start_score), [], {}

    def scaled(pixels, number):
        if number % every == 0:
            inputs[number] = frame_inputs(manifest, "detect", pixels, "rgb")
        return pixels

    with closing(read_ahead(source, scaled)) as pictures:
        for picture in pictures:
            if keyframe := picture.index % every == 0:
                program, frame = inputs.pop(picture.index)
                (answer,) = engine.backend.run(program, [{**tensors, **frame}])
                boxes, scores, classes = (
                    answer[f"det_{key}"][0, : answer["count"][0, 0]] for key in ("boxes", "scores", "classes")
                )
                found = supervision.Detections(boxes * scale, confidence=scores, class_id=classes)
                tracks = update(peer, found, picture)
            yield PeerFrame(keyframe, tracks)


def as_rows(observations, mode, every, sequence):
    """observations: each id's (frame, box) in order. Live mode holds the last box; clip mode fills gaps."""
    rows, longest = [], max(LONGEST_FILL * sequence.frame_rate, every)
    for track, seen in observations.items():
        for (first, box), (last, later) in zip(seen, [*seen[1:], (np.inf, None)], strict=True):
            if mode == "clip" and last - first <= longest:
                rows += [
                    (t, track, *box + (later - box) * (t - first) / (last - first))
                    for t in range(first, last)
                ]
            else:
                end = min(first + (every if mode == "live" else 1), sequence.length)
                rows += [(t, track, *box) for t in range(first, end)]
    table = np.array(rows).reshape(-1, 6)
    frames, ids = table[:, :2].T.astype(np.int64)
    return Rows(frames, ids, table[:, 2:].astype(np.float32), np.ones(len(ids)), np.full(len(ids), "person"))


def scores_of(folder, sequence, detector):
    """HOTA by a peer's name, its rate, its threshold and the mode."""
    rows, rates = read_rows(folder / "det" / f"{detector}.txt"), RATES[detector]
    every = {rate: interval(sequence.frame_rate, rate) for rate in rates}
    settings = list(itertools.product(PEERS, set(every.values()), THRESHOLDS[detector]))
    peers = {(name, n, score): make_peer(name, sequence.frame_rate / n, score) for name, n, score in settings}
    seen = {setting: {} for setting in settings}
    for picture in open_source(sequence.source).pictures():
        own = rows.on_frame(picture.index)
        found = supervision.Detections(own.boxes, confidence=own.scores, class_id=np.zeros(len(own), int))
        found = found.with_nms(0.7)
        for setting, peer in peers.items():
            if picture.index % setting[1] == 0:
                for track, box in update(peer, found, picture):
                    seen[setting].setdefault(track, []).append((picture.index, box))
    return {
        (name, rate, score, mode): hota(
            folder, sequence, as_rows(seen[name, every[rate], score], mode, every[rate], sequence)
        )
        for name, rate, score, mode in itertools.product(PEERS, rates, THRESHOLDS[detector], ("clip", "live"))
    }


def best_scores(footage, detector):
    """Each peer gets the threshold that is best for it on `val`, at this rate and in this mode."""
    scores = {
        folder.name: scores_of(folder, sequence, detector) for folder, sequence in pedestrians(footage, "val")
    }
    for rate, name, mode in itertools.product(RATES[detector], PEERS, ("clip", "live")):
        tried = [
            {
                "threshold": score,
                **with_mean({key: each[name, rate, score, mode] for key, each in scores.items()}),
            }
            for score in THRESHOLDS[detector]
        ]
        best = max(tried, key=lambda row: row["HOTA"])
        yield {"detector": detector, "rate": rate, "tracker": name, "mode": mode, **best}


def main():
    options = parser(__doc__)
    options.add_argument("--detectors", nargs="+", choices=THRESHOLDS, default=list(THRESHOLDS))
    args = options.parse_args()
    record(args, "peers", (row for detector in args.detectors for row in best_scores(args.footage, detector)))


if __name__ == "__main__":
    main()
