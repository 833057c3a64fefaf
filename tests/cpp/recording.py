"""Frames with their detections, in the files that cpp/tools/recording.hpp reads."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import get_args

import av
import cv2
import numpy as np

from tubelet import Detections
from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import frame_size

STREET = Path(__file__).resolve().parents[2] / "examples" / "street.mp4"
FFMPEG_FORMATS = {"rgb": "rgb24", "bgr": "bgr24", "grey": "gray", "nv12": "nv12"}
NOTHING = Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))


@dataclass(frozen=True)
class Picture:
    image: np.ndarray
    format: PixelFormat
    detections: Detections


def decode(video, count, format="rgb"):
    with av.open(video) as container:
        frames = islice(container.decode(video=0), count)
        return [np.ascontiguousarray(frame.to_ndarray(format=FFMPEG_FORMATS[format])) for frame in frames]


def movers(greys):
    """What differs from a still camera's background, as detections: ragged, like a poor detector's.

    Scores tie and classes flicker between person and car, so that ordering and voting matter.
    """
    background = np.median(greys[::8], 0).astype(np.uint8)
    for grey in greys:
        moving = cv2.blur(cv2.absdiff(grey, background), (7, 7)) > 20
        stats = cv2.connectedComponentsWithStats(moving.astype(np.uint8))[2][1:]
        x, y, width, height, area = stats[stats[:, 4] > 150].T
        yield Detections(
            np.stack([x, y, x + width, y + height], 1).astype(np.float32),
            np.select([area > 700, area > 400], [0.99, 0.96], 0.6).astype(np.float32),
            np.where(height > 1.5 * width, 0, 2),
        )


def street(count=None, format="rgb"):
    found = movers(decode(STREET, None, "grey"))
    return [Picture(image, format, next(found)) for image in decode(STREET, count, format)]


def write(pictures, folder):
    folder.mkdir(exist_ok=True)
    with (folder / "pixels.raw").open("wb") as pixels, (folder / "index.txt").open("w") as index:
        for picture in pictures:
            found = picture.detections
            height, width = frame_size(picture.image.shape, picture.format)
            format = get_args(PixelFormat).index(picture.format)
            pixels.write(picture.image.tobytes())
            print(format, width, height, picture.image.size, len(found.scores), file=index)
            for box, score, class_id in zip(found.boxes, found.scores, found.class_ids, strict=True):
                print(*box.tolist(), score.item(), class_id, file=index)
    return folder


def arguments(**settings):
    """For cpp/tools: NAME=VALUE, with lists flattened and joined by commas."""
    return [f"{name}={','.join(map(str, np.ravel(value)))}" for name, value in settings.items()]
