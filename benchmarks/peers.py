"""The trackers of roboflow's `trackers` package on the same detection files. Needs `pip install trackers`."""

import itertools

import numpy as np
import supervision
from trackers import BoTSORTTracker, ByteTrackTracker, OCSORTTracker

from benchmarks.footage import PEDESTRIANS, detection_files, parser
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import Rows, read_rows
from tubelet.media.reader import open_source

PEERS = {"ByteTrack": ByteTrackTracker, "OC-SORT": OCSORTTracker, "BoT-SORT": BoTSORTTracker}
LONGEST_FILL = 20  # frames, as in Tubelet's window


def make_peer(name, frame_rate, threshold):
    start = {} if name == "OC-SORT" else {"track_activation_threshold": threshold}
    return PEERS[name](frame_rate=frame_rate, high_conf_det_threshold=threshold, **start)


def update(peer, boxes, scores, classes, image):
    """The confirmed tracks' ids and boxes, after NMS at 0.7."""
    found = supervision.Detections(boxes, confidence=scores, class_id=classes).with_nms(0.7)
    tracked = peer.update(found, image[..., ::-1] if isinstance(peer, BoTSORTTracker) else None)
    return [(i, box) for i, box in zip(tracked.tracker_id.tolist(), tracked.xyxy, strict=True) if i >= 0]


def as_rows(sightings, mode, every, length):
    """sightings: each id's (frame, box) in order. Live mode holds the last box, and clip mode interpolates."""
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


def main():
    options = parser(__doc__)
    options.add_argument("--detections", default="detr-r50", help="which file of each det/ folder")
    options.add_argument("--every", type=int, default=1)
    options.add_argument("--thresholds", type=float, nargs="+", default=[0.95, 0.98, 0.99, 0.995])
    args = options.parse_args()
    settings = list(itertools.product(PEERS, args.thresholds))
    for split in PEDESTRIANS:
        runs = {setting: [] for setting in settings}
        for sequence, path in detection_files(args.footage, split, args.detections):
            rows = read_rows(path)
            peers = {
                each: (make_peer(each[0], sequence.frame_rate / args.every, each[1]), {}) for each in settings
            }
            for picture in itertools.islice(open_source(sequence.source).pictures(), 0, None, args.every):
                found = rows.on_frame(picture.index)
                for peer, sightings in peers.values():
                    for track, box in update(
                        peer, found.boxes, found.scores, np.zeros(len(found), int), picture.image
                    ):
                        sightings.setdefault(track, []).append((picture.index, box))
            for setting, (_, sightings) in peers.items():
                runs[setting].append((sequence, sightings))
        for mode in ("clip", "live"):
            hota, (name, threshold) = max(
                (
                    score_tracks(
                        (s, as_rows(seen, mode, args.every, s.length)) for s, seen in run
                    ).combined.hota,
                    setting,
                )
                for setting, run in runs.items()
            )
            print(
                f"{split:5} {mode} every {args.every}  best HOTA {hota:.1f}: {name} from {threshold}",
                flush=True,
            )


if __name__ == "__main__":
    main()
