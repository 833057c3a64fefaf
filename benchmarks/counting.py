"""Line crossings on PETS09-S2L1 against its true tracks, beside ByteTrack with supervision's LineZone.

The peer needs `pip install trackers`.
"""

import importlib.util

import numpy as np

import tubelet
from benchmarks.footage import parser
from tubelet.media.mot import read_rows, read_sequence

LINES = {
    "left": (250, 0, 250, 576),
    "middle": (384, 0, 384, 576),
    "right": (560, 0, 560, 576),
    # As near to the frame's sides as the labels allow: true tracks begin and end as far in as 34 and 702.
    "l. edge": (40, 0, 40, 576),
    "r. edge": (700, 0, 700, 576),
    "level": (0, 300, 768, 300),
    "slanted": (300, 150, 700, 450),
}


def count(frames):
    counter = tubelet.Counter(lines=LINES)
    for frame in frames:
        counter.update(frame)
    counter.finish()
    return np.array([[counter.total(line.name, move) for move in line.moves] for line in counter.shapes])


def true_frames(sequence):
    for index in range(sequence.length):
        rows, none = sequence.truth.on_frame(index), np.empty(0, np.int64)
        objects = rows.boxes, rows.ids, rows.ids * 0, rows.labels, rows.scores, none, rows.ids > 0
        size = sequence.width, sequence.height
        yield tubelet.Frame(index, index / sequence.frame_rate, True, None, *objects, size)


def count_with_peer(sequence, path, every, threshold):
    """LineZone watches the same point of each box as we do."""
    import supervision as sv

    from benchmarks.peers import make_peer, update

    peer, rows = make_peer("ByteTrack", sequence.frame_rate / every, threshold), read_rows(path)
    ends = [(sv.Point(x0, y0), sv.Point(x1, y1)) for x0, y0, x1, y1 in LINES.values()]
    zones = [sv.LineZone(*each, triggering_anchors=[sv.Position.BOTTOM_CENTER]) for each in ends]
    for index in range(0, sequence.length, every):
        own = rows.on_frame(index)
        found = sv.Detections(own.boxes, confidence=own.scores, class_id=np.zeros(len(own), int))
        if tracked := update(peer, found.with_nms(0.7), None):
            ids, boxes = map(np.array, zip(*tracked, strict=True))
            for zone in zones:
                zone.trigger(sv.Detections(boxes, class_id=ids * 0, tracker_id=ids))
    # "In" is to the right of the upright lines, and upwards through the others.
    upright = np.array([[x0 == x1] for x0, _, x1, _ in LINES.values()])
    counts = np.array([[zone.in_count, zone.out_count] for zone in zones])
    return np.where(upright, counts[:, ::-1], counts)


def main():
    args = parser(__doc__).parse_args()
    folder = args.footage / "train/PETS09-S2L1"
    sequence, path = read_sequence(folder), folder / "det/yolo11n.txt"
    truth, engine = count(true_frames(sequence)), tubelet.Engine(args.bundle)

    def show(name, counts):
        cells = "".join(f"{f'{a}+{b}':>9}" for a, b in counts)
        total, each = counts.sum() / truth.sum() - 1, abs(counts - truth).sum() / truth.sum()
        print(f"{name:32}{cells}{counts.sum():7}{total:+8.1%}{each:10.1%}", flush=True)

    print(f"{'':32}{''.join(f'{name:>9}' for name in LINES)}  total   error  by line and direction")
    show("True tracks", truth)
    for mode, every in (("clip", "auto"), ("clip", 1), ("live", "auto")):
        run = tubelet.track(folder, engine=engine, mode=mode, every=every, detections=path)
        show(f"Tubelet {mode}, every {every}", count(run))
    for every in (2, 1) if importlib.util.find_spec("trackers") else ():
        runs = [count_with_peer(sequence, path, every, threshold) for threshold in (0.25, 0.4, 0.55)]
        show(f"ByteTrack + LineZone, every {every}", min(runs, key=lambda counts: abs(counts - truth).sum()))


if __name__ == "__main__":
    main()
