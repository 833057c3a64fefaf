"""HOTA of the trackers of roboflow's `trackers` package, on the detection files that Tubelet is scored on."""

import itertools
from contextlib import closing
from typing import NamedTuple

import numpy as np
import supervision
from trackers import BoTSORTTracker, ByteTrackTracker, OCSORTTracker

from benchmarks.footage import PEDESTRIANS, detection_files
from benchmarks.record import parser, record
from tubelet.engine.inputs import stream_options
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import Rows, read_rows
from tubelet.media.read_ahead import read_ahead
from tubelet.media.reader import open_source

PEERS = {"ByteTrack": ByteTrackTracker, "OC-SORT": OCSORTTracker, "BoT-SORT": BoTSORTTracker}
# The scores tried for starting a track, by detection file.
THRESHOLDS = {"detr-r50": (0.95, 0.98, 0.99, 0.995), "faster-rcnn": (0.6, 0.7, 0.8, 0.9, 0.98)}
LONGEST_FILL = 20  # frames, as in Tubelet's window


class PeerFrame(NamedTuple):
    keyframe: bool
    tracks: list


def make_peer(name, frame_rate, threshold):
    start = {} if name == "OC-SORT" else {"track_activation_threshold": threshold}
    return PEERS[name](frame_rate=frame_rate, high_conf_det_threshold=threshold, **start)


def update(peer, found, image):
    """The confirmed tracks' ids and boxes. image: RGB, for BoT-SORT to estimate the camera's motion."""
    tracked = peer.update(found, image[..., ::-1] if isinstance(peer, BoTSORTTracker) else None)
    return [(i, box) for i, box in zip(tracked.tracker_id.tolist(), tracked.xyxy, strict=True) if i >= 0]


def track_with_detector(engine, path, name, every=1):
    """A peer behind the engine's own decoding, resizing, detector and NMS, for timing."""
    manifest, source = engine.bundle.manifest, open_source(path)
    tensors = stream_options(manifest, "live", 1, 1, None, None, True).tensors()
    scale = np.tile(
        [source.width / manifest.settings["width"], source.height / manifest.settings["height"]], 2
    )
    peer, tracks = make_peer(name, source.frame_rate / every, manifest.detector.min_score), []
    with closing(read_ahead(source)) as pictures:
        for picture in pictures:
            if keyframe := picture.index % every == 0:
                (answer,) = engine.backend.run("detect.rgb", [{**tensors, "image": picture.image}])
                boxes, scores, classes = (
                    answer[key][0, : answer["count"][0, 0]] for key in ("det_boxes", "scores", "classes")
                )
                found = supervision.Detections(boxes * scale, confidence=scores, class_id=classes)
                tracks = update(peer, found, picture.image)
            yield PeerFrame(keyframe, tracks)


def as_rows(sightings, mode, every, length):
    """sightings: each id's (frame, box) in order. Live mode holds the last box; clip mode interpolates."""
    rows = []
    for track, seen in sightings.items():
        for (first, box), (last, later) in zip(seen, [*seen[1:], (np.inf, None)], strict=True):
            if mode == "clip" and last - first <= max(LONGEST_FILL, every):
                rows += [
                    (t, track, *box + (later - box) * (t - first) / (last - first))
                    for t in range(first, last)
                ]
            else:
                rows += [
                    (t, track, *box)
                    for t in range(first, min(first + (every if mode == "live" else 1), length))
                ]
    table = np.array(rows).reshape(-1, 6)
    frames, ids = table[:, :2].T.astype(np.int64)
    return Rows(
        frames,
        ids,
        table[:, 2:].astype(np.float32),
        np.ones(len(ids), np.float32),
        np.full(len(ids), "person"),
    )


def track_file(sequence, path, settings):
    """The sightings for each setting: a peer's name, its interval and its threshold."""
    rows, sightings = read_rows(path), {setting: {} for setting in settings}
    peers = {(name, n, score): make_peer(name, sequence.frame_rate / n, score) for name, n, score in settings}
    for picture in open_source(sequence.source).pictures():
        own = rows.on_frame(picture.index)
        found = supervision.Detections(own.boxes, confidence=own.scores, class_id=np.zeros(len(own), int))
        found = found.with_nms(0.7)
        for setting, peer in peers.items():
            if picture.index % setting[1] == 0:
                for track, box in update(peer, found, picture.image):
                    sightings[setting].setdefault(track, []).append((picture.index, box))
    return sightings


def best_scores(footage, detections, split, intervals):
    """Each peer gets the threshold that is best for it, on this split, at this interval and in this mode."""
    files, thresholds = detection_files(footage, split, detections), THRESHOLDS[detections]
    settings = list(itertools.product(PEERS, intervals, thresholds))
    runs = [(sequence, track_file(sequence, path, settings)) for sequence, path in files]
    for every, name in itertools.product(intervals, PEERS):
        row = {
            "detections": detections,
            "split": split,
            "sequences": len(runs),
            "every": every,
            "tracker": name,
        }
        for mode in ("clip", "live"):
            hota = {}
            for score in thresholds:
                pairs = [(s, as_rows(seen[name, every, score], mode, every, s.length)) for s, seen in runs]
                hota[score] = float(score_tracks(pairs).combined.hota)
            row |= {f"{mode}_hota": max(hota.values()), f"{mode}_threshold": max(hota, key=hota.get)}
        yield row


def main():
    options = parser(__doc__)
    options.add_argument("--detections", nargs="+", choices=THRESHOLDS, default=list(THRESHOLDS))
    options.add_argument("--split", nargs="+", choices=PEDESTRIANS, default=list(PEDESTRIANS))
    options.add_argument("--every", type=int, nargs="+", default=[1, 5, 8, 10])
    args = options.parse_args()
    cases = itertools.product(args.detections, args.split)
    record(args, "peers", (row for case in cases for row in best_scores(args.footage, *case, args.every)))


if __name__ == "__main__":
    main()
