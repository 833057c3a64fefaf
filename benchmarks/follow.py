"""`follow` beside OpenCV's trackers, from each object's first true box to its last.

A frame with no box counts as IoU 0. The peers need `opencv-contrib-python-headless` in place of
`opencv-python`.
"""

import time

import cv2
import numpy as np

from benchmarks.record import parser, record
from benchmarks.tubelets import add_split, clips
from tubelet import Engine
from tubelet.boxes import iou
from tubelet.media.mot import read_sequence
from tubelet.media.reader import open_source


def peers():
    return {
        "CSRT": cv2.legacy.TrackerCSRT_create,
        "KCF": cv2.legacy.TrackerKCF_create,
        "median_flow": cv2.legacy.TrackerMedianFlow_create,
    }


def with_tubelet(engine, images, box):
    stream = engine.follow(box)
    return [frame.boxes for image in images for frame in stream.push(image, format="bgr")]


def with_opencv(make, images, box):
    tracker, boxes = make(), [box[None]]
    x0, y0, x1, y1 = box.clip(0, [images[0].shape[1], images[0].shape[0]] * 2).round().astype(int).tolist()
    tracker.init(images[0], (x0, y0, x1 - x0, y1 - y0))
    for image in images[1:]:
        found, (x, y, width, height) = tracker.update(image)
        boxes.append(np.array([[x, y, x + width, y + height]], np.float32)[: int(found)])
    return boxes


def compare(args):
    followers = {"Tubelet": (with_tubelet, Engine(args.bundle, backend="cpu"))}
    if not args.no_peers:
        followers |= {name: (with_opencv, make) for name, make in peers().items()}
    means, seconds, steps = [], dict.fromkeys(followers, 0.0), 0
    for folder in clips(args):
        truth = read_sequence(folder).truth
        images = [picture.image[..., ::-1].copy() for picture in open_source(folder).pictures()]
        overlaps = {name: [] for name in followers}
        for track in np.unique(truth.ids):
            rows = truth[truth.ids == track]
            rows = rows[rows.frames < rows.frames[0] + (args.timed or len(images))]
            first, last = rows.frames[[0, -1]].tolist()
            steps += last - first + 1
            for name, (follow, how) in followers.items():
                began = time.perf_counter()
                boxes = follow(how, images[first : last + 1], rows.boxes[0])
                seconds[name] += time.perf_counter() - began
                later = zip(rows.frames[1:] - first, rows.boxes[1:], strict=True)
                overlaps[name] += [iou(boxes[t], true[None]).sum() for t, true in later]
        means.append([np.mean(each) for each in overlaps.values()])
        if not args.timed:
            yield {"mean_IoU": folder.name, **dict(zip(followers, means[-1], strict=True))}
    if args.timed:
        yield {"one_object": "frames a second", **{name: steps / each for name, each in seconds.items()}}
    else:
        yield {"mean_IoU": "mean", **dict(zip(followers, np.mean(means, 0), strict=True))}


def main():
    options = add_split(parser(__doc__))
    options.add_argument("--no-peers", action="store_true")
    options.add_argument(
        "--timed", metavar="N", type=int, help="report speed, over each object's first N frames"
    )
    args = options.parse_args()
    name = "follow speed" if args.timed else "follow"
    record(args, name if args.split == "val" else f"{name}, {args.split}", compare(args))


if __name__ == "__main__":
    main()
