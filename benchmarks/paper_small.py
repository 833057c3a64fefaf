"""Trains and measures the papers' networks at small scale, on train/ and generated clips.

A run that is stopped goes on where it was. Seeds share the clips and the frozen trunk's features.
"""

import argparse
import json
import time
from dataclasses import astuple
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import batched_nms

from benchmarks import paper_data
from benchmarks.footage import MOT15
from tubelet.bench.machine import describe_machine
from tubelet.cli.main import main as tubelet
from tubelet.evaluation.detection import average_precision, class_precisions
from tubelet.evaluation.tubelets import LENGTH, tubelet_errors
from tubelet.media.datasets import find_sequences
from tubelet.media.mot import Rows
from tubelet.media.results import read_results
from tubelet.models.paper.networks import load_paper
from tubelet.training.paper import evaluation as paper
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.video import Video

SMALL = "--backbone resnet18.a1_in1k --stride 8 --grid 6 --tail 128 --short-side 240 --long-side 600"
TPN_STEPS = 1200
TPN, LSTM = "--batch 64 --examples 16", "--units 128 --steps 500 --batch 128 --examples 8"
# By name: the stage, the run that it starts from, its generated clips, and its options.
RUNS = {
    "detector": ("detector", None, "stills", f"{SMALL} --anchors 32 --steps 700 --batch 128 --examples 6"),
    "pair": ("tpn", "detector", "moving", f"{TPN} --steps {TPN_STEPS // 2}"),
    "block": ("tpn", "pair", "moving", f"{TPN} --steps {TPN_STEPS // 2} --rate 1.5e-3"),
    "random": ("tpn", "detector", "moving", f"{TPN} --steps {TPN_STEPS} --window 5"),
    "rnn": ("tpn", "detector", "moving", f"{TPN} --steps {TPN_STEPS} --window 5 --regressor rnn --units 128"),
    "two_frame": ("tpn", "detector", "moving", f"{TPN} --steps {TPN_STEPS}"),
    "lstm": ("lstm", "block", "tubelets", f"{LSTM} --temporal lstm"),
    "ed-lstm": ("lstm", "block", "tubelets", LSTM),
    "track-rnn": ("track-rnn", "block", "moving", "--length 4 --steps 1000 --batch 128 --examples 8"),
}
TPNS = ("two_frame", "random", "rnn", "block")
LONG = ("basketball", "car1")  # one object in over 700 frames: not worth their features
FIRST_FRAMES = 2  # of a tubelet, where a plain LSTM has seen least
DETR_IOU = 0.7  # of its NMS, as in the fast preset


class Seed:
    def __init__(self, footage, work, number):
        self.footage, self.work, self.number = footage, work, number
        self.folder = work / f"seed-{number}"

    def weights(self, name):
        """Trains the run, and those that it builds on, unless they are done."""
        stage, start, clips, options = RUNS[name]
        if not (weights := self.folder / name / "weights.safetensors").exists():
            data = [f for f in sorted(self.footage.glob("train/*/")) if f.name not in LONG]
            command = ["train", *(data if clips == "moving" else self.people("train")), *options.split()]
            command += f"--preset paper --stage {stage} --optimiser muon --precision fp32".split()
            command += ["--seed", self.number, "--clips", self.work / "clips" / clips]
            command += ["--cache", self.work / "cache", "--out", weights.parent]
            if tubelet([*map(str, command), *(["--weights", str(self.weights(start))] if start else [])]):
                raise SystemExit(1)
        return weights

    def people(self, split):
        return [self.footage / split / name for name in (*MOT15[split], *["MOT17-09"] * (split == "train"))]

    def load(self, name, folders, generated=False):
        loader = DataLoader(load_paper(self.weights(name)), None, self.work / "cache", frozen=True)
        settings, cpu = loader.networks.settings, torch.device("cpu")
        return loader, [Video(each, settings, cpu, generated=generated) for each in find_sequences(folders)]

    def kept(self, name, measure, *arguments):
        if not (path := self.folder / f"{name}.json").exists():
            began, figures = time.process_time(), measure(*arguments)
            path.write_text(json.dumps(figures))
            print(f"seed {self.number}, {name}, {time.process_time() - began:.0f} s: {figures}", flush=True)
        return json.loads(path.read_text())

    def results(self):
        val, test = self.people("val"), [self.work / "clips/test"]
        return {
            "table_1": {name: self.kept(name, self.motion, name) for name in ("still", *TPNS[::-1])},
            "track_rnn": self.kept("track-rnn", self.motion, "track-rnn"),
            "table_3_generated": self.kept("generated", self.detection, test, True),
            "table_3_val": self.kept("val", self.detection, val, False),
            "figure_5": self.kept("figure-5", self.figure_5),
        }

    def motion(self, name, folders=None):
        """From the true boxes on frames 1, 21, 41... of objects that stay for 20. Sequences count alike."""
        loader, videos = self.load("detector" if name == "still" else name, folders or [self.footage / "val"])
        scores = {}
        for video in videos:
            pairs = []
            for frames in (range(first, first + LENGTH) for first in range(0, video.length, LENGTH)):
                truth = video.truth(frames)
                if len(paths := truth.boxes[truth.labelled.all(1)]):
                    pairs.append(torch.stack([carry(name, loader, video, frames, paths[:, 0]), paths[:, 1:]]))
            if pairs:
                errors = tubelet_errors(*torch.cat(pairs, 1).flatten(1, 2).numpy() / video.scale)
                scores[video.sequence.name] = errors
        means = {key: float(np.mean([each[key] for each in scores.values()])) for key in errors}
        return {**means, "sequences": {sequence: each["IoU"] for sequence, each in scores.items()}}

    def detection(self, folders, generated):
        """Each method's mAP, on all frames and on the first few of each tubelet."""
        found = {}
        for temporal in ("lstm", "ed-lstm"):
            loader, videos = self.load(temporal, folders, generated)
            each = [paper.tubelet_detections(loader, video) for video in videos]
            found |= {f"tubelets + {head}": [rows[head] for rows in each] for head in each[0]}
        found["static"] = [paper.static_detections(loader, v, range(v.length))[1] for v in videos]

        def mean_ap(rows, frames):
            pairs = zip((video.sequence.truth for video in videos), rows, strict=True)
            pairs = [[part[part.frames % LENGTH < frames] for part in pair] for pair in pairs]
            return 100 * float(np.mean([*class_precisions(pairs).values()]))

        return {
            name: {"mAP": mean_ap(rows, LENGTH), "first_frames": mean_ap(rows, FIRST_FRAMES)}
            for name, rows in found.items()
        }

    def figure_5(self):
        """Each sequence's AP for the static detector on every fifth frame, MOTChallenge's own, and DETR."""
        folders, scores = self.people("train") + self.people("val"), {}
        loader, videos = self.load("detector", folders)
        for folder, video in zip(folders, videos, strict=True):
            truth, small = (
                fangs_truth(video.sequence),
                paper.static_detections(loader, video, range(0, video.length, 5))[1],
            )
            pairs = {"small": (truth[truth.frames % 5 == 0], small[small.labels == "person"])}
            if (path := folder / "det/acf.txt").exists():
                pairs["ACF"] = truth, read_results(path)
            if (path := folder / "det/detr-r50.txt").exists():
                pairs["DETR"] = truth, suppressed(read_results(path))
            scores[folder.name] = {key: 100 * average_precision([pair]) for key, pair in pairs.items()}
        return scores


def carry(name, loader, video, frames, boxes):
    """(N, T - 1, 4). Track-RNN's motion prior, which alone has seen no movement, also stays still."""
    if name == "still":
        return boxes[:, None].expand(-1, len(frames) - 1, -1)
    if name == "track-rnn":
        return paper.followed(loader, video, frames, boxes)
    return loader.tubelets(video, frames, boxes)[:, 1:]


def fangs_truth(sequence):
    """Figure 5 counts the boxes that MOT15 flags 0: only then does its first column come out."""
    if sequence.name.startswith("MOT17"):  # whose other rows are not pedestrians
        return sequence.truth
    return Rows(*map(np.concatenate, zip(astuple(sequence.truth), astuple(sequence.ignored), strict=True)))


def suppressed(found):
    kept = batched_nms(*map(torch.from_numpy, (found.boxes, found.scores, found.frames)), DETR_IOU)
    return found[kept.numpy()]


def summarise(results):
    """From each seed's results to one, with each figure's mean, standard deviation and values."""
    if isinstance(results[0], dict):
        return {key: summarise([each[key] for each in results]) for key in results[0]}
    mean, deviation = np.mean(results), np.std(results, ddof=len(results) > 1)
    return {"mean": round(mean, 4), "deviation": round(deviation, 4), "seeds": np.round(results, 4).tolist()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the folder that holds train/, val/ and stills/")
    parser.add_argument("work", type=Path, help="a folder for the runs, the clips and 4 GB of features")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--json", type=Path, help="default: WORK/results.json")
    args = parser.parse_args()
    paper_data.write(args.footage, args.work / "clips")
    summary = summarise([Seed(args.footage, args.work, seed).results() for seed in args.seeds])
    results = {
        "machine": describe_machine(),
        "seeds": args.seeds,
        "runs": {name: f"--stage {stage} {options}" for name, (stage, _, _, options) in RUNS.items()},
        "val_mean_iou": {name: row["IoU"]["mean"] for name, row in summary["table_1"].items()},
        **summary,
    }
    (args.json or args.work / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    print(json.dumps(results["val_mean_iou"]))


if __name__ == "__main__":
    main()
