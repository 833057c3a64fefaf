"""COCO AP of the detector's graph at each precision, on stills/val2017 and on the val sequences."""

import contextlib
import io
import itertools
import time
from functools import partial

import numpy as np
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tubelet
from benchmarks.footage import MOT15, describe_scores, parser
from tubelet.boxes import iou
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.program import run_steps
from tubelet.bundles.sessions import open_session, usable_cores
from tubelet.detectors.wiring import DETECTIONS, MODEL
from tubelet.engine.backends.cpu import int8_settings
from tubelet.media.mot import Rows, read_sequence
from tubelet.media.reader import open_source
from tubelet.models.nms import Nms

FULLY_LABELLED = (*MOT15["val"], "VID-00007010")


def entry(image, label, box, **more):
    """Boxes run from 0 to 1: IoU does not depend on the picture's size."""
    x0, y0, x1, y1 = map(float, box)
    size = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
    return {"image_id": image, "category_id": int(label), "iscrowd": 0, **size, **more}


def stills(footage):
    """Each picture, with its objects' class ids and boxes."""
    for path in sorted((footage / "stills/val2017/images").glob("*.jpg")):
        table = np.array((path.parents[1] / "labels" / f"{path.stem}.txt").read_text().split(), float)
        labels, centres, sides = np.split(table.reshape(-1, 5), [1, 3], 1)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2])
        yield next(open_source(path).pictures()).image, labels[:, 0], boxes


def sequences(footage, step, labels):
    """The same for one frame in `step` of the val sequences in which every object is labelled."""
    for name in FULLY_LABELLED:
        sequence = read_sequence(footage / "val" / name)
        for picture in itertools.islice(open_source(sequence.source).pictures(), 0, None, step):
            truth = sequence.truth.on_frame(picture.index)
            boxes = truth.boxes / ((sequence.width, sequence.height) * 2)
            yield picture.image, [labels.index(label) for label in truth.labels], boxes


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


class Detector:
    """A bundle's detector at one precision, with no score filter."""

    def __init__(self, bundle, precision, threads):
        manifest = bundle.manifest
        steps, select = (manifest.programs[name].steps for name in ("detect.rgb", "select"))
        self.steps, self.seconds = steps[: -len(select)], []
        settings = int8_settings(manifest.stages[MODEL])
        self.sessions = {
            s.stage: open_session(bundle.graph(s.stage, precision), threads=threads, settings=settings)
            for s in self.steps
        }
        kernels = (manifest.stages[step.stage].kernel for step in steps)
        (suppression,) = (kernel.settings for kernel in kernels if kernel and kernel.kind == "nms")
        self.nms = Nms(**suppression) if manifest.detector_model else None

    def __call__(self, image):
        """Boxes, scores and class ids."""
        tensors = run_steps(
            self.steps, {name: partial(self._run, name) for name in self.sessions}, {"image": image[None]}
        )
        boxes, scores, classes = (tensors[name] for name in DETECTIONS)
        if self.nms:
            scores = self.nms(*map(torch.from_numpy, (boxes, scores, classes)))[0].numpy()
        return (column[scores > 0] for column in (boxes, scores, classes))

    def _run(self, stage, *inputs):
        session, start = self.sessions[stage], time.process_time()
        outputs = session.run(
            None, {spec.name: x for spec, x in zip(session.get_inputs(), inputs, strict=True)}
        )
        if stage == MODEL:
            self.seconds.append(time.process_time() - start)
        return outputs


def score(samples, detectors):
    """The number of samples, and each detector's AP and AP50."""
    truth, found, count = [], {name: [] for name in detectors}, 0
    for image, labels, boxes in samples:
        for label, box in zip(labels, boxes, strict=True):
            truth.append(entry(count, label, box, id=len(truth) + 1))
        for name, detector in detectors.items():
            for box, confidence, label in zip(*detector(image), strict=True):
                found[name].append(entry(count, label, box, score=float(confidence)))
        count += 1
    return count, {name: average_precision(truth, each, count) for name, each in found.items()}


def compare_cached(args, detector):
    """How near the detector's people come to those in each val sequence's det/NAME.txt, from 0.3 on."""
    overlaps, differences = [], []
    for name in MOT15["val"]:
        sequence = read_sequence(args.footage / "val" / name)
        table = np.loadtxt(args.footage / "val" / name / "det" / f"{args.cached}.txt", delimiter=",")
        for picture in itertools.islice(open_source(sequence.source).pictures(), 0, 8 * args.step, args.step):
            cached = table[(table[:, 0] == picture.index + 1) & (table[:, 6] >= 0.3)]
            corners = np.hstack([cached[:, 2:4], cached[:, 2:4] + cached[:, 4:6]]) - 1
            boxes, scores, classes = detector(picture.image)
            pairs = iou(corners, boxes * ((sequence.width, sequence.height) * 2)) * (classes == 0)
            overlaps.extend(pairs.max(1))
            differences.extend(abs(scores[pairs.argmax(1)] - cached[:, 6]))
    print(
        f"{len(overlaps)} people: {np.mean(np.array(overlaps) > 0.8):.1%} found at IoU 0.8, "
        f"median IoU {np.median(overlaps):.3f}, median difference in score {np.median(differences):.3f}"
    )


def compare_tracking(args):
    labelled = [read_sequence(args.footage / "val" / name) for name in MOT15["val"]]
    for precision in ("fp32", "int8"):
        engine = tubelet.Engine(args.bundle, backend="cpu", precision=precision, threads=args.threads)
        for mode in ("clip", "live"):
            options = {"engine": engine, "mode": mode, "classes": ["person"]}
            pairs = [(each, Rows.from_frames(tubelet.track(each.source, **options))) for each in labelled]
            print(f"{precision} {mode}  {describe_scores(pairs)}", flush=True)


def main():
    options = parser(__doc__)
    options.add_argument("--count", type=int, help="use only the first pictures of each set")
    options.add_argument("--step", type=int, default=8, help="use one frame in so many of the sequences")
    options.add_argument("--graphs", default="fp32,uint8", help="any of fp32, fp16, int8 and uint8")
    options.add_argument("--threads", type=int, default=usable_cores())
    options.add_argument(
        "--tracking", action="store_true", help="compare HOTA on the val pedestrians instead"
    )
    options.add_argument("--cached", metavar="NAME", help="compare FP32 with det/NAME.txt instead")
    args = options.parse_args()
    if args.tracking:
        return compare_tracking(args)
    bundle = Bundle.open(args.bundle)
    if args.cached:
        return compare_cached(args, Detector(bundle, "fp32", args.threads))
    detectors = {key: Detector(bundle, key, args.threads) for key in args.graphs.split(",")}
    for name, samples in (
        ("stills", stills(args.footage)),
        ("sequences", sequences(args.footage, args.step, bundle.manifest.labels)),
    ):
        count, scores = score(itertools.islice(samples, args.count), detectors)
        for key, (ap, ap50) in scores.items():
            print(f"{name:9} {count} pictures  {key:6} AP {ap:.2f}  AP50 {ap50:.2f}", flush=True)
    for key, detector in detectors.items():
        print(f"{key:6} {1000 * np.median(detector.seconds):.1f} ms of processor time in the model (median)")


if __name__ == "__main__":
    main()
