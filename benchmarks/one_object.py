"""On the clips with one labelled object: the share of frames on which one id has a box on it, at IoU 0.5."""

from collections import Counter

import numpy as np

from benchmarks.footage import DETECTORS, open_engine
from benchmarks.record import parser, record
from tubelet.boxes import iou
from tubelet.media.mot import read_sequence
from tubelet.media.reader import open_source

VARIANTS = ("as it is", "mirrored", "reversed", "half rate")


def share_under_one_id(engine, sequence, images, variant):
    order = range(len(images))[:: {"reversed": -1, "half rate": 2}.get(variant, 1)]
    stream, hits, frames = engine.stream(mode="clip", images=False), Counter(), []
    for index in order:
        image = images[index][:, ::-1].copy() if variant == "mirrored" else images[index]
        frames += stream.push(image, time=abs(index - order[0]) / sequence.frame_rate)
    for index, frame in zip(order, frames + stream.flush(), strict=True):
        truth = sequence.truth.on_frame(index).boxes
        if variant == "mirrored":
            truth = truth[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [sequence.width, 0, sequence.width, 0]
        hits.update(frame.ids[(iou(truth, frame.boxes) >= 0.5).any(0)].tolist())
    return 100 * max(hits.values(), default=0) / np.isin(sequence.truth.frames, order).sum()


def rows(args):
    engine, all_shares = open_engine(args, args.detector), []
    for folder in (path.parent for path in sorted(args.footage.glob("*/*/seqinfo.ini"))):
        sequence = read_sequence(folder)
        # "object" is the label of what no class of the detector's describes.
        if len(np.unique(sequence.truth.ids)) == 1 and sequence.truth.labels[0] != "object":
            images = [picture.image for picture in open_source(folder).pictures()]
            all_shares.append(
                [float(share_under_one_id(engine, sequence, images, each)) for each in VARIANTS]
            )
            yield {"clip": folder.name, **dict(zip(VARIANTS, all_shares[-1], strict=True))}
    yield {"clip": "mean", **dict(zip(VARIANTS, np.mean(all_shares, 0).tolist(), strict=True))}


def main():
    options = parser(__doc__)
    options.add_argument("--detector", choices=DETECTORS, default="yolo11n")
    args = options.parse_args()
    record(args, f"one object, {args.detector}", rows(args))


if __name__ == "__main__":
    main()
