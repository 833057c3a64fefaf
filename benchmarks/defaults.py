"""Default settings on the val clips that are not of pedestrians, with the real detector."""

from collections import Counter

import numpy as np

import tubelet
from benchmarks.footage import PEDESTRIANS, parser
from tubelet.boxes import iou
from tubelet.evaluation.detection import average_precision
from tubelet.media.mot import Rows, read_sequence


def share_under_one_id(truth, found):
    """The share of frames in which one id has a box of the right class at IoU 0.5."""
    hits = Counter()
    for frame in truth.frames:
        true, ours = truth.on_frame(frame), found.on_frame(frame)
        hits.update(
            ours.ids[(iou(true.boxes, ours.boxes)[0] >= 0.5) & (ours.labels == true.labels[0])].tolist()
        )
    return max(hits.values(), default=0) / len(truth)


def main():
    options = parser(__doc__)
    options.add_argument("--cached", action="store_true", help="read det/detr-r50.jsonl, and run no detector")
    args = options.parse_args()
    engine = tubelet.Engine(args.bundle)
    for folder in sorted((args.footage / "val").iterdir()):
        if folder.name not in PEDESTRIANS["val"]:
            truth, file = read_sequence(folder).truth, folder / "det/detr-r50.jsonl" if args.cached else None
            found = Rows.from_frames(tubelet.track(folder, engine=engine, detections=file))
            if len(np.unique(truth.ids)) == 1:
                print(f"{folder.name:16} {share_under_one_id(truth, found):.1%} of frames under one id")
            else:
                print(f"{folder.name:16} AP {average_precision([(truth, found)]):.3f}")


if __name__ == "__main__":
    main()
