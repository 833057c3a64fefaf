"""Writes clips of the `fast` preset's generator as MOTChallenge sequences, for `tubelet train --clips`."""

import argparse
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import trange

from tubelet.errors import TubeletError
from tubelet.training.actors import KINDS
from tubelet.training.clips import Clip, Format, make_clip
from tubelet.training.dataset import Dataset
from tubelet.training.sampling import Rng
from tubelet.training.sources import gather

SMALL, LARGE = Format(128, 192, 7, (30, 110)), Format(192, 256, 8, (60, 180))  # for a stride of 8
WINDOW = 5
FARTHEST = 0.8  # of its own side that an object may move in a window: the anchor must still see it
DEGRADED_CLIPS, DEGRADED_FRAMES = 0.2, 0.4


def followable(clip: Clip, farthest: float = FARTHEST) -> NDArray[np.bool_]:
    """(N,): the objects that stay in sight, and near their anchor through any window."""
    whole, boxes = clip.boxes[..., 2:] - clip.boxes[..., :2], _inside(clip)
    sides, centres = boxes[..., 2:] - boxes[..., :2], (boxes[..., 2:] + boxes[..., :2]) / 2
    seen = (clip.visibility > 0.5) & (sides.prod(-1) > 0.5 * whole.prod(-1)) & (sides.min(-1) > 8)
    near = np.abs(centres[WINDOW - 1 :] - centres[: 1 - WINDOW]) < farthest * sides[: 1 - WINDOW]
    return seen.all(0) & near.all((0, 2))


def only(clip: Clip, wanted: NDArray[np.bool_]) -> Clip:
    """With the labels of the objects that are wanted (N,), and each of them once."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.unique(np.nan_to_num(clip.boxes[0, rows]), axis=0, return_index=True)[1]]
    return clip._replace(
        boxes=clip.boxes[:, rows], visibility=clip.visibility[:, rows], ids=rows, kinds=clip.kinds[rows]
    )


def degrade(rng: Rng, clip: Clip) -> Clip:
    """On some frames, blurs an object or hides half of it behind another part of the picture."""
    images, boxes = clip.images.copy(), _inside(clip).round().astype(int)
    for frame, row in np.argwhere(rng.random(boxes.shape[:2]) < DEGRADED_FRAMES):
        x0, y0, x1, y1 = boxes[frame, row]
        part = images[frame, y0:y1, x0:x1]
        if min(part.shape[:2]) < 2:
            continue
        if rng.random() < 0.5:
            part[:] = cv2.GaussianBlur(part, (0, 0), rng.uniform(0.05, 0.12) * np.sqrt(part[..., 0].size))
        else:
            half = np.array_split(part, 2, rng.integers(2))[rng.integers(2)]
            y, x = rng.integers(np.subtract(images.shape[1:3], half.shape[:2]) + 1)
            half[:] = clip.images[frame, ::-1][y : y + half.shape[0], x : x + half.shape[1]]
    return clip._replace(images=images)


def moving_clip(rng: Rng, dataset: Dataset, scale: int = 1) -> Clip:
    """One window, with two or more objects to follow. scale: the feature map's stride over 8."""
    height, width, rows, (least, most) = SMALL if rng.random() < 2 / 3 else LARGE
    format = Format(height * scale, width * scale, rows, (least * scale, most * scale))
    while True:
        clip = make_clip(rng, dataset, format, WINDOW)
        if len((clip := only(clip, followable(clip))).ids) > 1:
            return degrade(rng, clip) if rng.random() < DEGRADED_CLIPS else clip


def kind_names(clip: Clip) -> list[str]:
    return [KINDS[kind].build.__name__ if kind >= 0 else "object" for kind in clip.kinds]


def write_clips(out: Path, count: int, seed: int, make: Callable[[Rng], Clip]) -> None:
    """Adds the clips that `out` lacks. Each depends on the seed and its own number alone."""
    for number in trange(count, unit="clip", leave=False, disable=None):
        folder = out / f"clip-{number:07}"
        if not (folder / "seqinfo.ini").exists():
            _write(make(np.random.default_rng([seed, number])), folder)


def _write(clip: Clip, folder: Path) -> None:
    for part in ("img1", "gt"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for frame, image in enumerate(clip.images, 1):
        (folder / f"img1/{frame:06}.jpg").write_bytes(cv2.imencode(".jpg", image[..., ::-1])[1].tobytes())
    (folder / "gt/labels.txt").write_text("\n".join(kind_names(clip)))
    lines = [
        f"{frame},{row},{x0 + 1:.2f},{y0 + 1:.2f},{x1 - x0:.2f},{y1 - y0:.2f},1,{row},1\n"
        for frame, boxes in enumerate(_inside(clip), 1)
        for row, (x0, y0, x1, y1) in enumerate(boxes, 1)
    ]
    (folder / "gt/gt.txt").write_text("".join(lines))
    length, height, width, _ = clip.images.shape
    # Last, since it marks the clip as whole.
    (folder / "seqinfo.ini").write_text(
        f"[Sequence]\nframeRate=25\nseqLength={length}\nimWidth={width}\nimHeight={height}\n"
    )


def _inside(clip: Clip) -> NDArray[np.floating]:
    return clip.boxes.clip(0, clip.images.shape[2:0:-1] * 2)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to fill; clips that it has are kept")
    parser.add_argument("data", type=Path, nargs="*", help="sequences, images or videos to make them from")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--stride", type=int, choices=[8, 16], default=16, help="of the network to train")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    seed = args.seed % 2**32
    try:
        dataset = Dataset(gather(args.data, seed), seed)
        write_clips(args.out, args.count, seed, lambda rng: moving_clip(rng, dataset, args.stride // 8))
    except (TubeletError, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
