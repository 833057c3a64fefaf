"""COCO AP and CPU time of the detector's graph at each precision, on the footage folder's stills/val2017."""

import argparse
import contextlib
import io
import statistics
import time
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tubelet.engine.backends.sessions import open_session, usable_cores
from tubelet.engine.bundle import Bundle
from tubelet.export.calibrate import detector_pixels


def entry(image, label, box, **more):
    """Boxes run from 0 to 1: IoU does not depend on the picture's size."""
    x0, y0, x1, y1 = map(float, box)
    size = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
    return {"image_id": image, "category_id": int(label), "iscrowd": 0, **size, **more}


def read_truth(pictures):
    truth = []
    for image, picture in enumerate(pictures):
        for line in (picture.parent.parent / "labels" / f"{picture.stem}.txt").read_text().splitlines():
            label, x, y, w, h = map(float, line.split())
            truth.append(entry(image, label, (x - w / 2, y - h / 2, x + w / 2, y + h / 2), id=len(truth) + 1))
    return truth


def average_precision(truth, found, count):
    """AP over IoU 0.5 to 0.95, and at 0.5."""
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(count)],
        "categories": [{"id": label} for label in range(80)],
        "annotations": truth,
    }
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
        scorer = COCOeval(coco, coco.loadRes(found), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return 100 * scorer.stats[:2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--count", type=int, help="use only the first pictures")
    parser.add_argument("--graphs", default="fp32,uint8", help="any of fp32, fp16, int8 and uint8")
    parser.add_argument("--threads", type=int, default=usable_cores())
    args = parser.parse_args()
    bundle = Bundle.open(args.bundle)
    stage = next(name for name, stage in bundle.manifest.stages.items() if stage.uses_detector)
    pictures = sorted((args.footage / "stills/val2017/images").glob("*.jpg"))[: args.count]
    sessions = {
        key: open_session(bundle.graph(stage, key), threads=args.threads) for key in args.graphs.split(",")
    }
    found, seconds = {key: [] for key in sessions}, {key: [] for key in sessions}
    for image, picture in enumerate(pictures):
        pixels = detector_pixels(picture)
        for key, session in sessions.items():
            start = time.perf_counter()
            outputs = session.run(None, {session.get_inputs()[0].name: pixels})
            seconds[key].append(time.perf_counter() - start)
            for box, score, label in zip(*map(np.squeeze, outputs[:3]), strict=True):
                found[key].append(entry(image, label, box, score=float(score)))
    print(f"{len(pictures)} pictures, {args.threads} threads")
    for key in sessions:
        ap, ap50 = average_precision(read_truth(pictures), found[key], len(pictures))
        print(f"{key:6} AP {ap:.2f}  AP50 {ap50:.2f}  median {1000 * statistics.median(seconds[key]):.0f} ms")


if __name__ == "__main__":
    main()
