"""The default run on the sample clip. After a change that is meant to alter it, write the file anew:

python -m tests.engine.test_golden
"""

import json
from pathlib import Path

import numpy as np

import tubelet
from tubelet.boxes import iou

STREET, GOLDEN = Path(__file__).parents[2] / "examples/street.mp4", Path(__file__).with_name("golden.json")


def tracked():
    engine = tubelet.Engine(backend="cpu", precision="fp32")
    frames = list(tubelet.track(STREET, engine=engine, images=False))
    return [
        {"ids": f.ids.tolist(), "labels": f.labels.tolist(), "boxes": f.boxes.round().astype(int).tolist()}
        for f in frames[::5]
    ]


def test_the_default_run_on_the_sample_clip_is_as_it_was():
    """Processors round differently, which may tip a decision; so nearly all boxes must agree, not all."""
    pairs, total = [], 0
    for ours, golden in zip(tracked(), json.loads(GOLDEN.read_text()), strict=True):
        overlap = iou(np.reshape(ours["boxes"], (-1, 4)), np.reshape(golden["boxes"], (-1, 4)))
        for row, column in zip(*np.nonzero(overlap > 0.8), strict=True):
            if ours["labels"][row] == golden["labels"][column]:
                pairs.append((ours["ids"][row], golden["ids"][column]))
        total += max(len(ours["ids"]), len(golden["ids"]))
    assert len(pairs) >= 0.95 * total > 50
    assert len(set(pairs)) <= len({golden for _, golden in pairs}) + 1


def test_int8_finds_on_real_pictures_what_fp32_does():
    images = [picture.image for picture in tubelet.open_source(STREET).pictures()][::100]
    exact, rounded = (tubelet.Engine(backend="cpu", precision=each) for each in ("fp32", "int8"))
    for image in images:
        (sure,), (found,) = exact.stream(min_score=0.98).push(image), rounded.stream().push(image)
        matches = (iou(sure.boxes, found.boxes) > 0.8) & (sure.labels[:, None] == found.labels)
        assert len(sure) >= 3
        assert matches.any(1).all()


if __name__ == "__main__":
    GOLDEN.write_text("[\n" + ",\n".join(map(json.dumps, tracked())) + "\n]\n")
