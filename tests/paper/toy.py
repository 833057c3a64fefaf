"""A few frames of two moving squares in each data set's layout, and the command that trains on them."""

import json

import numpy as np
from PIL import Image

from tubelet.cli.main import main

WIDTH, HEIGHT, FRAMES = 96, 64, 8
LABELS, WORDNET = ("car", "dog"), ("n02958343", "n02084071")
COLOURS = (230, 40, 40), (40, 220, 60)
SIZES = "--backbone test_resnet --stride 8 --grid 2 --short-side 64 --long-side 96 --length 4"


def boxes(frame):
    """The car drives right and the dog walks up. Both turn back, so looks alone do not give the motion."""
    step = 4 * (4 - abs(frame - 4))
    car, dog = np.array([4, 6, 30, 30]), np.array([64, 34, 88, 62])
    return np.stack([car + [step, 0] * 2, dog - [0, step] * 2])


def image(frame):
    pixels = np.full((HEIGHT, WIDTH, 3), 90, np.uint8)
    for (x0, y0, x1, y1), colour in zip(boxes(frame), COLOURS, strict=True):
        pixels[y0:y1, x0:x1] = colour
    return pixels


def mot_line(frame, track, box, *rest):
    return ",".join(map(str, [frame + 1, track, *box[:2] + 1, *box[2:] - box[:2], *rest])) + "\n"


def write_mot(folder):
    for part in ("img1", "gt"):
        (folder / part).mkdir(parents=True)
    sizes = f"seqLength={FRAMES}\nimWidth={WIDTH}\nimHeight={HEIGHT}"
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nname={folder.name}\nframeRate=25\n{sizes}\n")
    (folder / "gt/labels.txt").write_text("\n".join(LABELS))
    lines = [mot_line(t, i, box, 1, i, 1) for t in range(FRAMES) for i, box in enumerate(boxes(t), 1)]
    (folder / "gt/gt.txt").write_text("".join(lines))
    for frame in range(FRAMES):
        Image.fromarray(image(frame)).save(folder / f"img1/{frame + 1:06}.png")
    return folder


def write_proposals(path):
    """Around each true box, from close to far, in no order of quality."""
    random, lines = np.random.default_rng(0), []
    for frame in range(FRAMES):
        for box in boxes(frame):
            for spread in (1, 2, 8, 16):
                moved = box + np.tile(random.normal(0, spread, 2), 2)
                lines.append(mot_line(frame, -1, moved, random.random()))
    path.write_text("".join(lines))


def write_imagenet(root, name, frame, objects=(0, 1)):
    """name: below Data/ and Annotations/, without an extension."""
    items = ""
    for i in objects:
        x0, y0, x1, y1 = boxes(frame)[i]
        edges = f"<xmax>{x1 - 1}</xmax><xmin>{x0}</xmin><ymax>{y1 - 1}</ymax><ymin>{y0}</ymin>"
        track = f"<trackid>{i}</trackid>" * name.startswith("VID")
        items += f"<object>{track}<name>{WORDNET[i]}</name><bndbox>{edges}</bndbox></object>"
    picture, annotation = root / f"Data/{name}.JPEG", root / f"Annotations/{name}.xml"
    for path in (picture, annotation):
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image(frame)).save(picture)
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    annotation.write_text(f"<annotation>{size}{items}</annotation>")


def arguments(data, run, stage, options):
    return ["train", str(data), "--preset", "paper", "--stage", stage, "--out", str(run), *options.split()]


def train(data, run, stage, options):
    assert main(arguments(data, run, stage, options)) == 0
    return run / "weights.safetensors"


def last_losses(weights):
    return json.loads((weights.parent / "log.jsonl").read_text().splitlines()[-1])
