"""Writes the stills that the shipped weights were trained on. The model card says where the sources are."""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError
from tubelet.training.sources import read_images, stored

# Only what is CC BY, CC0 or in the public domain: the packages also hold pictures under other terms.
WALLPAPERS = (
    *(f"{name}_by_Aitzol_Berasategi" for name in ("aitzgorri", "friends", "life", "picosdeeuropa", "sunset")),
    "Picture_0B_by_freespace",
    "Picture_1A_by_freespace",
    "Wine_by_Jakkub_Mede",
    "seeding_by_Clements_Engelhardt",
)
SAMPLES = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel")
VIDEOS = {  # and the frames from one still to the next
    "bottle-detection.mp4": 600,
    "car-detection.mp4": 80,
    "one-by-one-person-detection.mp4": 250,
    "asl_gestures/walk.mkv": 50,
    "asl_gestures/want.mkv": 50,
    "preview/classroom.gif": 12,
    "preview/face-demographics-walking.gif": 18,
    "preview/face-demographics-walking-and-pause.gif": 20,
    "preview/people-detection.gif": 12,
    "preview/person-bicycle-car-detection.gif": 20,
    "preview/store-aisle-detection.gif": 11,
    "preview/worker-zone-detection.gif": 12,
}


def stills(sources: Path) -> Iterator[NDArray[np.uint8]]:
    """RGB, at the dataset's size."""
    for name, step in VIDEOS.items():
        yield from read_images(_existing(sources / "sample-videos" / name), step)
    for name in SAMPLES:
        yield from read_images(_existing(sources / "skimage/data" / f"{name}.png"))
    for name in WALLPAPERS:
        photo = np.asarray(cv2.imread(_existing(sources / "usr/share/backgrounds" / f"{name}.jpg")))
        height, width = photo.shape[0] // 2, photo.shape[1] // 2
        quarters = (photo[y : y + height, x : x + width] for y, x in product((0, height), (0, width)))
        yield from (stored(image)[..., ::-1] for image in (photo, *quarters))


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise TubeletError(f"{path}: missing; fetch the sources as the model card says")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    try:
        for number, image in enumerate(stills(args.sources)):
            cv2.imwrite(args.out / f"{number:03}.jpg", image[..., ::-1])
    except TubeletError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
