"""ImageNet VID and DET as they are distributed: Data/ and Annotations/ side by side, an XML file a frame."""

import os
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tubelet.errors import TubeletError
from tubelet.media.mot import Rows, Sequence
from tubelet.media.source import DEFAULT_FRAME_RATE

VID_CLASSES = {
    "n02691156": "airplane",
    "n02419796": "antelope",
    "n02131653": "bear",
    "n02834778": "bicycle",
    "n01503061": "bird",
    "n02924116": "bus",
    "n02958343": "car",
    "n02402425": "cattle",
    "n02084071": "dog",
    "n02121808": "domestic cat",
    "n02503517": "elephant",
    "n02118333": "fox",
    "n02510455": "giant panda",
    "n02342885": "hamster",
    "n02374451": "horse",
    "n02129165": "lion",
    "n01674464": "lizard",
    "n02484322": "monkey",
    "n03790512": "motorcycle",
    "n02324045": "rabbit",
    "n02509815": "red panda",
    "n02411705": "sheep",
    "n01726692": "snake",
    "n02355227": "squirrel",
    "n02129604": "tiger",
    "n04468005": "train",
    "n01662784": "turtle",
    "n04530566": "watercraft",
    "n02062744": "whale",
    "n02391049": "zebra",
}
EDGES = ("xmin", "ymin", "xmax", "ymax")
Labelled = tuple[int, str, list[float]]  # track, class, corners


def annotations_of(folder: Path) -> Path | None:
    """The twin under Annotations/ of a split under Data/, or of any folder in it."""
    parts = Path(os.path.abspath(folder)).parts  # noqa: PTH100 (Data and Annotations are often links)
    for i in range(len(parts) - 2):
        if parts[i] == "Data" and parts[i + 1] in ("VID", "DET"):
            return Path(*parts[:i], "Annotations", *parts[i + 1 :])
    return None


def read_imagenet(folder: Path, annotations: Path) -> Iterator[Sequence]:
    """Each VID snippet below `folder`, or each DET image as a sequence of one frame."""
    if not annotations.is_dir():
        raise TubeletError(f"{annotations}: no such folder; unpack the annotations beside Data")
    for parent, children, names in os.walk(annotations, followlinks=True):
        children.sort()
        files = [Path(parent, name) for name in sorted(names) if name.endswith(".xml") and name[0] != "."]
        images = folder / Path(parent).relative_to(annotations)
        if files and files[0].stem.isdecimal():
            yield _sequence(Path(parent).name, images, files)
        else:
            yield from (_sequence(file.stem, images / f"{file.stem}.JPEG", [file]) for file in files)


def _sequence(name: str, source: Path, files: list[Path]) -> Sequence:
    frames = [_read_frame(file) for file in files]
    objects = [(frame, *item) for frame, (_, items) in enumerate(frames) for item in sorted(items)]
    truth = Rows(
        frames=np.array([item[0] for item in objects], np.int64),
        ids=np.array([item[1] for item in objects], np.int64),
        boxes=np.array([item[3] for item in objects], np.float32).reshape(-1, 4),
        scores=np.ones(len(objects), np.float32),
        labels=np.array([item[2] for item in objects], np.str_),
    )
    width, height = frames[0][0]
    return Sequence(name, source, DEFAULT_FRAME_RATE, len(files), width, height, truth, truth[truth.ids < 0])


def _read_frame(path: Path) -> tuple[list[int], list[Labelled]]:
    try:
        root = ElementTree.parse(path).getroot()
        size = [int(root.findtext(f"size/{side}", "")) for side in ("width", "height")]
        objects = []
        for number, item in enumerate(root.findall("object")):
            x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{edge}", "")) for edge in EDGES)
            name = item.findtext("name", "").strip()
            track = int(item.findtext("trackid", str(number)))
            objects.append((track, VID_CLASSES.get(name, name), [x0, y0, x1 + 1, y1 + 1]))  # edges inclusive
    except (OSError, ElementTree.ParseError, ValueError) as error:
        raise TubeletError(f"{path}: not an ImageNet annotation ({error}); unpack it again") from None
    return size, objects
