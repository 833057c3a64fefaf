"""Writes the report. The video and the finished tracks wait on disk, so memory does not grow with them."""

import base64
import contextlib
import hashlib
import json
import math
import shutil
import string
import tempfile
from collections.abc import Iterator
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from tubelet.analytics.counting import Counter, Event
from tubelet.analytics.intervals import CountTable, directions
from tubelet.analytics.points import POINTS
from tubelet.analytics.tables import Track
from tubelet.frame import Frame
from tubelet.media.encoding import LONGEST_FRAME, Encoder
from tubelet.media.report.tubelets import Tubelets, data_url
from tubelet.media.source import Source
from tubelet.media.writers import Sampler

SCRIPTS = "common.js", "player.js", "timeline.js", "paths.js", "shapes.js", "charts.js", "main.js"
LONGEST_SIDE, STILL_SIDE = 960, 1280  # pixels
RATE, CAMERA_RATE = 15.0, 5.0  # frames a second, at most
MOST_FRAMES = 36_000  # a longer file gets fewer a second, so that a browser can hold the page
FRAME_KILOBITS = 40  # at most, on average
CHUNK = 3 << 18  # bytes of video in one element; a multiple of base64's three
MOST_BARS = 500
WHOLE_FRAME = "\0"  # a name that no line or zone has


class ReportWriter:
    def __init__(self, path: Path, source: Source, counter: Counter, interval: float | None) -> None:
        self._path, self._source, self._counter, self._interval = path, source, counter, interval
        self._table, self._tubelets = CountTable(source.time_zone), Tubelets()
        self._still: Frame | None = None  # the first with the fewest objects
        self._shown: Frame | None = None  # the video's latest
        self._latest: Frame | None = None
        self._rate = rate = _rate(source)
        self._sampler = Sampler(rate if rate < source.frame_rate else None)
        scale = min(1, LONGEST_SIDE / max(source.width, source.height))
        size = max(round(source.width * scale), 1), max(round(source.height * scale), 1)
        kilobits = math.ceil(FRAME_KILOBITS * rate)
        limits = f"bframes=0:keyint=150:vbv-maxrate={kilobits}:vbv-bufsize={100 * FRAME_KILOBITS}"
        self._tracks = tempfile.TemporaryFile("w+", encoding="ascii", dir=path.parent)  # noqa: SIM115
        # The video goes where the page will be, so that a killed run leaves only its usual draft.
        self._encoder = Encoder(path, size, rate, {"preset": "veryfast", "crf": "27", "x264-params": limits})

    def write(self, item: Frame | Event | Track) -> None:
        if isinstance(item, Track):
            self._table.add_visit(WHOLE_FRAME, item.label, item.first_time, item.last_time)
            self._tracks.write("," * bool(self._tracks.tell()) + _json(self._tubelets.finish(item)))
            return
        self._table.update(item)
        if isinstance(item, Frame):
            self._tubelets.update(item)
            if self._still is None or len(item) < len(self._still):
                self._still = item
            self._latest = item
            if self._sampler.takes(item):
                self._show(item)

    def close(self) -> None:
        with self._tracks, tempfile.TemporaryFile(dir=self._path.parent) as video:
            with contextlib.closing(self._encoder):
                if self._latest is None:
                    return
                if self._latest is not self._shown:
                    self._show(self._latest)
            with self._path.open("rb") as encoded:
                shutil.copyfileobj(encoded, video)
            video.seek(0)
            with self._path.open("w", encoding="utf-8", newline="") as page:
                self._write_page(page)
                # Last, so that the page is in use while a long video loads.
                while chunk := video.read(CHUNK):
                    page.write(f'<script type="text/plain">{base64.b64encode(chunk).decode()}</script>\n')

    def _show(self, frame: Frame) -> None:
        if (shown := self._shown) is not None:  # the page goes by the video's clock, so no gap may be cut
            for seconds in range(LONGEST_FRAME // 2, math.floor(frame.time - shown.time), LONGEST_FRAME // 2):
                self._encoder.write(vars(shown)["_image"], shown.time + seconds)
        self._encoder.write(vars(frame)["_image"], frame.time)
        self._shown = frame

    def _write_page(self, page: TextIO) -> None:
        script = '"use strict";\n' + "\n".join(map(_asset, SCRIPTS))
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        page.write(string.Template(_asset("page.html")).substitute(style=_asset("page.css"), digest=digest))
        page.write(f'<script type="application/json" id="run">{_json(self._run())}</script>\n')
        page.write('<script type="application/json" id="tracks">[')
        self._tracks.seek(0)
        shutil.copyfileobj(self._tracks, page)
        page.write(f"]</script>\n<script>{script}</script>\n")

    def _run(self) -> dict[str, Any]:
        source, table, counter = self._source, self._table, self._counter
        assert self._still is not None
        still = Image.fromarray(self._still.image)
        still.thumbnail((STILL_SIDE, STILL_SIDE))
        fits = self._interval and table.end - table.start <= MOST_BARS * self._interval
        edges, clock = table.edges(self._interval if fits else None), None
        if table.clock is not None:  # as if in UTC, so that it reads the same wherever the page is opened
            offset = datetime.fromtimestamp(table.clock, source.time_zone).utcoffset()
            clock = table.clock + (offset.total_seconds() if offset else 0)
        return {
            "name": Path(source.name).name or source.name,
            "size": [source.width, source.height],
            "step": 1 / self._rate,
            "thinned": self._rate < source.frame_rate,
            "clock": clock,
            "edges": edges.round(3).tolist(),
            "still": data_url(still),
            "point": {"name": counter.point, "place": POINTS[counter.point]},
            "shapes": [{"kind": s.kind, "name": s.name, "points": s.points.tolist()} for s in counter.shapes],
            "counts": list(self._counts(edges)),
        }

    def _counts(self, edges: Any) -> Iterator[dict[str, Any]]:
        """Of each line and zone and of the frame, for all classes and for each: the page adds nothing."""
        places = [(shape.kind, shape.name, directions(shape)) for shape in self._counter.shapes]
        for kind, name, moves in [*places, ("frame", WHOLE_FRAME, ("enter",))]:
            labels = self._table.labels(name)
            choices = []
            for label, chosen in [(None, labels), *((label, [label]) for label in labels)]:
                series = {move: self._table.series(name, move, chosen, edges) for move in moves}
                totals = {move: sum(each["count"]) for move, each in series.items()}
                choices.append({"label": label, "series": series, "totals": totals})
            yield {"kind": kind, "name": name, "choices": choices}


def _rate(source: Source) -> float:
    seconds = min((source.length or 0) / source.frame_rate, source.end) - source.start
    return min(source.frame_rate, CAMERA_RATE if source.live else RATE, MOST_FRAMES / max(seconds, 1))


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _json(value: Any) -> str:
    """With no `<`, so that no text can end its element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
