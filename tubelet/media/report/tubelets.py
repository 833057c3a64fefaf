"""What the page shows of each track: its boxes, thinned out, and a thumbnail."""

import base64
import io
import math
from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from tubelet.analytics.occlusion import Occlusion
from tubelet.analytics.tables import Track
from tubelet.frame import Frame
from tubelet.media.drawing import colour_of
from tubelet.media.interpolation import Sample, Segment

THUMBNAIL = 96  # pixels, of the longer side
BETTER = 1.2  # times the last view's quality, for a new thumbnail: each costs a frame's conversion to RGB


class _Tubelet:
    def __init__(self) -> None:
        self.runs: list[list[float]] = []  # time, x0, y0, x1, y1, time...; one for each stretch that is shown
        self.thumbnail: Image.Image | None = None
        self.quality = 0.0
        self._last: Sample | None = None  # not yet in a run
        self._segment: Segment | None = None

    def add(self, sample: Sample) -> None:
        if self._last is None:
            self.runs.append([])
        elif not (self._segment and self._segment.extends(self._last, sample)):
            self._keep(self._last)
        self._last = sample

    def end_run(self) -> None:
        if self._last:
            self._keep(self._last)
        self._last = self._segment = None

    def _keep(self, sample: Sample) -> None:
        self.runs[-1] += [round(sample[0], 3), *map(round, sample[1])]
        self._segment = Segment(sample)


class Tubelets:
    """Holds only the tracks that are still going."""

    def __init__(self) -> None:
        self._going: defaultdict[int, _Tubelet] = defaultdict(_Tubelet)
        self._shown: set[int] = set()
        self._occlusion = Occlusion()

    def update(self, frame: Frame) -> None:
        ids, (width, height) = frame.ids.tolist(), frame.size
        for id in self._shown if frame.gap else self._shown.difference(ids):
            self._going[id].end_run()
        self._shown = set(ids)
        views = zip(
            ids, frame.boxes.tolist(), frame.scores.tolist(), self._occlusion.update(frame), strict=True
        )
        for id, box, score, hidden in views:
            tubelet, (x0, y0, x1, y1) = self._going[id], box
            tubelet.add((frame.time, box))
            whole = min(x0, y0, width - x1, height - y1) > 2 and not hidden
            quality = min(math.sqrt(max((x1 - x0) * (y1 - y0), 1)), 2 * THUMBNAIL) * max(score, 0.01)
            if (quality := quality * (1 if whole else 0.4)) > BETTER * tubelet.quality:
                tubelet.quality, tubelet.thumbnail = quality, _crop(frame, box, id)

    def finish(self, track: Track) -> dict[str, Any]:
        tubelet = self._going.pop(track.id)
        tubelet.end_run()
        self._shown.discard(track.id)
        assert tubelet.thumbnail
        return {
            "id": track.id,
            "label": track.label,
            "colour": "#{:02x}{:02x}{:02x}".format(*colour_of(track.id)),
            "runs": tubelet.runs,
            "thumbnail": data_url(tubelet.thumbnail),
        }


def data_url(image: Image.Image) -> str:
    image.save(file := io.BytesIO(), "WEBP", quality=75, method=0)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _crop(frame: Frame, box: list[float], id: int) -> Image.Image:
    """A square about the box, as far as the frame has it. The box is drawn, to tell it from others."""
    half = 0.55 * max(box[2] - box[0], box[3] - box[1]) + 1
    columns, rows = (
        slice(min(max(round(middle - half), 0), side - 1), max(round(middle + half), 1))
        for middle, side in zip(((box[0] + box[2]) / 2, (box[1] + box[3]) / 2), frame.size, strict=True)
    )
    image = Image.fromarray(frame.image[rows, columns])
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    scale = image.width / (min(columns.stop, frame.size[0]) - columns.start)
    corners = (scale * (np.array(box) - (columns.start, rows.start) * 2)).clip(-2, THUMBNAIL + 2)
    ImageDraw.Draw(image).rectangle(corners.tolist(), outline=colour_of(id), width=1 + (image.width > 40))
    return image
