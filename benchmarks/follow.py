"""`follow` beside OpenCV's trackers, from each val object's first true box to its last.

A frame with no box counts as IoU 0. Needs `opencv-contrib-python-headless` in place of `opencv-python`.
"""

import time

import cv2
import numpy as np

from benchmarks.footage import parser
from tubelet import Engine
from tubelet.evaluation.overlap import iou
from tubelet.media.mot import read_sequence
from tubelet.media.reader import open_source

PEERS = {"CSRT": cv2.TrackerCSRT_create, "KCF": cv2.TrackerKCF_create}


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


def main():
    args = parser(__doc__).parse_args()
    followers = {"Tubelet": (with_tubelet, Engine(args.bundle, backend="cpu"))}
    followers |= {name: (with_opencv, make) for name, make in PEERS.items()}
    means, seconds, steps = [], dict.fromkeys(followers, 0.0), 0
    print(f"{'':16}", *(f"{name:>7}" for name in followers))
    for folder in sorted((args.footage / "val").iterdir()):
        truth = read_sequence(folder).truth
        images = [picture.image[..., ::-1].copy() for picture in open_source(folder).pictures()]
        overlaps = {name: [] for name in followers}
        for rows in (truth[truth.ids == each] for each in np.unique(truth.ids)):
            first, last = rows.frames[[0, -1]]
            steps += last - first + 1
            for name, (follow, how) in followers.items():
                began = time.perf_counter()
                boxes = follow(how, images[first : last + 1], rows.boxes[0])
                seconds[name] += time.perf_counter() - began
                later = zip(rows.frames[1:] - first, rows.boxes[1:], strict=True)
                overlaps[name] += [iou(boxes[t], true[None]).sum() for t, true in later]
        means.append([np.mean(each) for each in overlaps.values()])
        print(f"{folder.name:16}", *(f"{mean:7.3f}" for mean in means[-1]), flush=True)
    print(f"{'mean IoU':16}", *(f"{mean:7.3f}" for mean in np.mean(means, 0)))
    print(f"{'frames a second':16}", *(f"{steps / each:7.0f}" for each in seconds.values()))


if __name__ == "__main__":
    main()
