"""Mean IoU of 20-frame tubelets started from true boxes, with no detector."""

import numpy as np

from benchmarks.footage import parser
from tubelet import Engine
from tubelet.boxes import iou
from tubelet.evaluation.tubelets import LENGTH, true_tubelets
from tubelet.media.mot import read_sequence
from tubelet.media.reader import open_source

CLIPS = {
    "val": "ETH-Sunnyday KITTI-17 TUD-Campus VID-00007010 blackswan car-roundabout dance-twirl dog "
    "drift-chicane",
    "train": "basketball bmx-trees breakdance camel car1 goat horsejump-high motocross-jump scooter-black "
    "soapbox traffic",
}


def add_split(options):
    options.add_argument("--split", choices=CLIPS, default="val", help="of train, the one-object clips")
    return options


def clips(args):
    return [args.footage / args.split / name for name in CLIPS[args.split].split()]


def mean_iou(engine, sequence):
    """A tubelet has a box on every frame, so this reads the table: `follow` would leave hidden ones out."""
    overlaps, settings = [], engine.bundle.manifest.settings
    for picture in open_source(sequence.source).pictures():
        offset = picture.index % LENGTH
        if offset == 0:
            truth = true_tubelets(sequence.truth, picture.index)
            stream = engine.follow(truth[:, 0]) if len(truth) else None
        if stream:
            stream.push(picture.image, time=picture.time)
        if stream and offset:
            scale = np.tile([sequence.width / settings["width"], sequence.height / settings["height"]], 2)
            boxes = stream._tensors["boxes"][0, : len(truth)] * scale
            overlaps += iou(boxes, truth[:, offset]).diagonal().tolist()
    return float(np.mean(overlaps))


def main():
    args = add_split(parser(__doc__)).parse_args()
    engine = Engine(args.bundle, backend="cpu")
    scores = []
    for folder in clips(args):
        scores.append(mean_iou(engine, read_sequence(folder)))
        print(f"{folder.name:16} {scores[-1]:.3f}", flush=True)
    print(f"{'mean':16} {np.mean(scores):.3f}")


if __name__ == "__main__":
    main()
