"""Processor time to recount an hour's results: 30 frames a second, 10 objects a frame, a line and a zone."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from tubelet.cli.main import main as command

FRAMES, OBJECTS, LIFE = 108_000, 10, 300  # each object takes LIFE frames from left to right


def write_results(path):
    chance, lanes = np.random.default_rng(0), np.arange(OBJECTS)
    with path.open("w") as file:
        for index in range(FRAMES):
            laps, ages = np.divmod(index + lanes * LIFE // OBJECTS, LIFE)
            corners = np.stack([6.0 * ages, 100 + 80 * lanes], 1) + chance.uniform(0, 2, (OBJECTS, 2))
            boxes, ids = (
                np.hstack([corners, corners + np.array((50, 120))]).round(2),
                1 + laps * OBJECTS + lanes,
            )
            objects = [
                {"id": id, "label": "person", "score": 0.9, "box": box, "detected": False, "class_id": 0}
                for id, box in zip(ids.tolist(), boxes.tolist(), strict=True)
            ]
            line = {
                "frame": index,
                "time": index / 30,
                "keyframe": False,
                "objects": objects,
                "size": [1920, 1080],
            }
            print(json.dumps(line, separators=(",", ":")), file=file)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_results(results := Path(scratch, "hour.jsonl"))
        shapes, began = "--line 960,0,960,1080 --zone 300,300,700,300,700,800,300,800", time.process_time()
        command(["replay", str(results), *shapes.split(), "--events", str(Path(scratch, "events.csv"))])
        print(f"{time.process_time() - began:.1f} s of processor time")


if __name__ == "__main__":
    main()
