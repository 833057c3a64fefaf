"""The whole `paper` recipe at small scale, with a ResNet-18 stand-in: train, evaluate, export and track.

It trains on train/ alone. A run that is stopped goes on where it was.
"""

import argparse
import json
import time
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torchvision.ops import batched_nms

from benchmarks.footage import MOT15
from tubelet.cli.eval import table
from tubelet.cli.main import main as tubelet
from tubelet.evaluation.detection import average_precision, recall
from tubelet.media.datasets import find_sequences
from tubelet.media.mot import Rows
from tubelet.media.results import read_results
from tubelet.models.paper.networks import load_paper
from tubelet.training.paper import evaluation as paper
from tubelet.training.paper.data_loader import DataLoader
from tubelet.training.paper.video import Video

SMALL = "--backbone resnet18.a1_in1k --stride 8 --grid 8 --short-side 240 --long-side 600 --anchors 32"
# Table 1's rows: what each starts from, and its options.
TPNS = {
    "random 2": ("detector", "--steps 400"),
    "random 5": ("detector", "--steps 150 --window 5"),
    "rnn 5": ("detector", "--steps 150 --window 5 --regressor rnn --units 256"),
    "block 5": ("random 2", "--steps 150"),
}
STILL = "box stays still"
JITTERS = 6  # proposals for each true box
DETR_IOU = 0.7  # of its NMS, as in the fast preset
TRAIN_SAMPLING = 5  # of the training sequences in Figure 5, every fifth frame is measured


def run(*arguments):
    if tubelet([str(argument) for argument in arguments]):
        raise SystemExit(1)


def weights(work, name):
    return work / name.replace(" ", "-") / "weights.safetensors"


def train(work, name, stage, data, start, options, *more):
    options = f"--preset paper --stage {stage} --optimiser adam --precision bf16 {options}".split()
    more += ("--weights", weights(work, start)) if start else ()
    run("train", *data, *options, *more, "--cache", work / "cache", "--out", weights(work, name).parent)


def measured(work, name, folders, proposals=None):
    loader = DataLoader(load_paper(weights(work, name)), proposals, work / "cache", frozen=True)
    sequences = find_sequences(folders)
    return loader, [Video(each, loader.networks.settings, torch.device("cpu")) for each in sequences]


def write_proposals(folders, out):
    """True boxes, shifted and scaled at random: the RPN knows only people, and the TPN follows anything."""
    out.mkdir(exist_ok=True)
    for sequence in find_sequences(folders):
        random, truth = np.random.default_rng(0), sequence.truth
        boxes, frames = np.repeat(truth.boxes, JITTERS, 0), np.repeat(truth.frames, JITTERS)
        boxes += random.normal(0, 0.08, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        columns = [frames + 1, -np.ones(len(boxes)), boxes[:, :2] + 1, abs(boxes[:, 2:] - boxes[:, :2])]
        table = np.column_stack([*columns, random.random(len(boxes))])
        np.savetxt(out / f"{sequence.name}.txt", table, "%.6g", ",")


def motion(work, folder):
    """Table 1, over the boxes of all sequences together."""
    rows = []
    for name in [STILL, *TPNS]:
        loader, videos = measured(work, "block 5" if name == STILL else name, [folder], work / "proposals")
        if name == STILL:
            loader.tubelets = lambda video, frames, anchors: anchors[:, None].expand(-1, len(frames), -1)
        rows.append(paper.motion_row(name, (pair for v in videos for pair in paper.moved_anchors(loader, v))))
    return rows


def detection(work, people):
    """Table 3's comparison, on val."""
    loader, videos = measured(work, "detector", people["val"])
    proposed, found = zip(*(paper.static_detections(loader, v, range(v.length)) for v in videos), strict=True)
    covered = recall(zip((video.sequence.truth for video in videos), proposed, strict=True))
    rows = [{"name": "proposals", "Recall": 100 * covered}, paper.detection_row("static", videos, found)]
    for temporal, heads in (("lstm", ["static", "lstm"]), ("ed-lstm", ["ed-lstm"])):
        loader, videos = measured(work, temporal, people["val"])
        found = [paper.tubelet_detections(loader, video) for video in videos]
        rows += [
            paper.detection_row(f"tubelets + {head}", videos, [f[head] for f in found]) for head in heads
        ]
    return rows


def figure_5(work, people):
    """Each sequence's AP for the static detector, and for MOTChallenge's own detections and DETR's."""
    rows = []
    for split, gap in (("train", TRAIN_SAMPLING), ("val", 1)):
        loader, videos = measured(work, "detector", people[split])
        for folder, video in zip(people[split], videos, strict=True):
            truth, frames = fangs_truth(video.sequence), range(0, video.length, gap)
            pairs = {
                "small": (
                    truth[np.isin(truth.frames, frames)],
                    paper.static_detections(loader, video, frames)[1],
                )
            }
            if (path := folder / "det/acf.txt").exists():
                pairs["ACF"] = truth, read_results(path)
            if (path := folder / "det/detr-r50.txt").exists():
                pairs["DETR"] = truth, suppressed(read_results(path))
            rows.append(
                {"name": folder.name} | {key: 100 * average_precision([pair]) for key, pair in pairs.items()}
            )
    return rows


def fangs_truth(sequence):
    """Figure 5 counts the boxes that MOT15 flags 0: only then does its first column come out."""
    if sequence.name.startswith("MOT17"):  # whose other rows are not pedestrians
        return sequence.truth
    return Rows(*map(np.concatenate, zip(astuple(sequence.truth), astuple(sequence.ignored), strict=True)))


def suppressed(found):
    kept = batched_nms(*map(torch.from_numpy, (found.boxes, found.scores, found.frames)), DETR_IOU)
    return found[kept.numpy()]


def deploy(work, calibration, sequence):
    run("export", work / "bundle", "--weights", weights(work, "ed-lstm"), "--calibrate", calibration)
    for precision in ("fp32", "int8"):
        tracks, options = work / f"{precision}.txt", f"--backend cpu --precision {precision} --threads 1"
        run("track", sequence, "--bundle", work / "bundle", *options.split(), "-o", tracks)
        run("eval", sequence, tracks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="the folder that holds train/ and val/")
    parser.add_argument("work", type=Path, help="a folder for the runs and 3 GB of cached features")
    args = parser.parse_args()
    footage, work, began = args.footage, args.work, time.process_time()
    people = {split: [footage / split / name for name in names] for split, names in MOT15.items()}
    people["train"].append(footage / "train/MOT17-09")
    stage = partial(train, work)

    stage("detector", "detector", people["train"], None, f"{SMALL} --steps 800 --rate 3e-4")
    write_proposals([footage / "train", footage / "val"], work / "proposals")
    for name, (start, options) in TPNS.items():
        stage(
            name,
            "tpn",
            [footage / "train"],
            start,
            f"{options} --rate 1e-4",
            "--proposals",
            work / "proposals",
        )
    for name in ("lstm", "ed-lstm"):
        options = f"--temporal {name} --units 256 --steps 300 --batch 64 --rate 2e-3"
        stage(name, "lstm", people["train"], "block 5", options)

    with torch.autocast("cpu", torch.bfloat16):
        results = {"Table 1": motion(work, footage / "val")}
        results["Table 3"], results["Figure 5"] = detection(work, people), figure_5(work, people)
    for title, rows in results.items():
        print(title, table(rows), sep="\n", flush=True)
    (work / "results.json").write_text(json.dumps(results, indent=1))

    deploy(work, people["train"][0], people["val"][0])
    print(f"{(time.process_time() - began) / 60:.0f} minutes of processor time")


if __name__ == "__main__":
    main()
