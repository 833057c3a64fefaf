"""The text formats of results. Each writes a frame at a time and holds none."""

import csv
import io
import json
import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime, timezone, tzinfo
from pathlib import Path
from typing import Any, Protocol

from tubelet.analytics.tables import COLUMNS
from tubelet.frame import Frame
from tubelet.media.growing import GrowingFile
from tubelet.media.source import SAME_TIME, Source


class Writer(Protocol):
    def write(self, frame: Frame) -> None: ...

    def close(self) -> None:
        """Leave a valid file of the frames written so far."""


class Sampler:
    """Chooses `rate` frames a second, or all."""

    def __init__(self, rate: float | None) -> None:
        self._rate, self._period = rate, -1

    def takes(self, frame: Frame) -> bool:
        if self._rate is None:
            return True
        before, self._period = self._period, math.floor((_time(frame) + SAME_TIME) * self._rate)
        return self._period != before


class _TextWriter:
    def __init__(self, path: Path, source: Source) -> None:
        self._zone = source.time_zone
        self._growing = GrowingFile(path) if source.live else None
        binary: Any = self._growing or path.open("wb")
        self._file = io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline="")
        self._commit()

    def write(self, item: Any) -> None:
        self._write(item)
        self._commit()

    def close(self) -> None:
        self._file.close()

    def _write(self, item: Any) -> None:
        raise NotImplementedError

    def _commit(self) -> None:
        if self._growing:
            self._file.flush()
            self._growing.commit()


class JsonLinesWriter(_TextWriter):
    def _write(self, frame: Frame) -> None:
        self._file.write(json_line(frame, self._zone))


class MotWriter(_TextWriter):
    def _write(self, frame: Frame) -> None:
        for track, _, score, (x0, y0, x1, y1) in _objects(frame):
            box = f"{x0 + 1:.2f},{y0 + 1:.2f},{x1 - x0:.2f},{y1 - y0:.2f}"
            self._file.write(f"{frame.index + 1},{track},{box},{score:.4f},-1,-1,-1\n")


class CsvWriter(_TextWriter):
    def __init__(self, path: Path, source: Source) -> None:
        super().__init__(path, source)
        self._rows = csv.writer(self._file)
        self._rows.writerow([*COLUMNS, *["wall_time"] * bool(self._zone)])
        self._commit()

    def _write(self, frame: Frame) -> None:
        when = [frame.index, _time(frame), int(frame.keyframe)]
        clock = [] if frame.wall_time is None else [_date(frame.wall_time, self._zone)]
        for (track, label, score, box), detected in zip(_objects(frame), frame.detected, strict=True):
            self._rows.writerow([*when, track, _as_text(label), score, *box, int(detected), *clock])


class RecordWriter(_TextWriter):
    """Dataclasses of one kind, such as events or tracks, as CSV or as JSON lines."""

    def __init__(self, path: Path, source: Source, kind: Any, as_csv: bool) -> None:
        super().__init__(path, source)
        self._names = [each.name for each in fields(kind) if self._zone or "wall_time" not in each.name]
        self._rows = csv.writer(self._file) if as_csv else None
        if self._rows:
            self._rows.writerow(self._names)
            self._commit()

    def _write(self, record: Any) -> None:
        values = {name: value for name, value in vars(record).items() if name in self._names}
        for name, value in values.items():
            if isinstance(value, float):
                digits = 4 if name == "score" else 6
                values[name] = _date(value, self._zone) if "wall_time" in name else round(value, digits)
        if self._rows:
            self._rows.writerow(
                [_as_text(value) if isinstance(value, str) else value for value in values.values()]
            )
        else:
            self._file.write(_json(values) + "\n")


class CocoWriter:
    def __init__(self, path: Path, source: Source, rate: float | None = None) -> None:
        self._file, self._source, self._sampler = path.open("w", encoding="utf-8"), source, Sampler(rate)
        self._images = tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent)  # noqa: SIM115
        self._categories: dict[int, str] = {}
        self._image_count = self._annotation_count = 0
        self._file.write('{"info":{"description":"Tracks by Tubelet"},"licenses":[],"annotations":[')

    def write(self, frame: Frame) -> None:
        if not self._sampler.takes(frame):
            return
        image = {
            "id": int(frame.index) + 1,
            "file_name": self._source.frame_name(frame.index),
            "width": self._source.width,
            "height": self._source.height,
            "frame_id": int(frame.index),
            "time": _time(frame),
        }
        self._images.write((",\n" if self._image_count else "\n") + _json(image))
        self._image_count += 1
        for (track, label, score, box), class_id in zip(_objects(frame), frame.class_ids, strict=True):
            category = max(int(class_id), 0) + 1  # followed objects have no class
            self._categories[category] = label
            width, height = round(box[2] - box[0], 2), round(box[3] - box[1], 2)
            annotation = {
                "id": self._annotation_count + 1,
                "image_id": image["id"],
                "category_id": category,
                "track_id": track,
                "bbox": [*box[:2], width, height],
                "area": round(width * height, 2),
                "score": score,
                "iscrowd": 0,
            }
            self._file.write((",\n" if self._annotation_count else "\n") + _json(annotation))
            self._annotation_count += 1

    def close(self) -> None:
        with self._file, self._images:
            self._file.write('\n],"images":[')
            self._images.seek(0)
            shutil.copyfileobj(self._images, self._file)
            categories = [{"id": number, "name": name} for number, name in sorted(self._categories.items())]
            self._file.write(f'\n],"categories":{_json(categories)}}}\n')


def json_line(frame: Frame, zone: tzinfo | None = None) -> str:
    """A frame's line of a .jsonl file, with its line end. zone: of its wall time, if not UTC."""
    record: dict[str, Any] = {
        "frame": int(frame.index),
        "time": _time(frame),
        "keyframe": bool(frame.keyframe),
    }
    if frame.wall_time is not None:
        record["wall_time"] = _date(frame.wall_time, zone)
        record |= {"dropped": frame.dropped, "gap": round(frame.gap, 3)}
    more = zip(_objects(frame), frame.detected.tolist(), frame.class_ids.tolist(), strict=True)
    record["objects"] = [
        {"id": track, "label": label, "score": score, "box": box, "detected": detected, "class_id": class_id}
        for (track, label, score, box), detected, class_id in more
    ]
    record["size"] = list(map(int, frame.size))
    if len(frame.ended_ids):
        record["ended"] = frame.ended_ids.tolist()
    return _json(record) + "\n"


def _as_text(cell: str) -> str:
    """A spreadsheet would run these as formulas."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _date(wall_time: float, zone: tzinfo | None = None) -> str:
    return datetime.fromtimestamp(wall_time, zone or timezone.utc).isoformat(timespec="milliseconds")


def _objects(frame: Frame) -> Iterator[tuple[int, str, float, list[float]]]:
    scores, boxes = frame.scores.astype(float).round(4), frame.boxes.astype(float).round(2)
    return zip(frame.ids.tolist(), frame.labels.tolist(), scores.tolist(), boxes.tolist(), strict=True)


def _time(frame: Frame) -> float:
    return round(float(frame.time), 6)


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
