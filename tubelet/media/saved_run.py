"""Reads a run's .jsonl back as frames."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Generator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.results import field_of, is_number, is_whole, parse_object
from tubelet.media.source import DEFAULT_FRAME_RATE, MAX_SIDE, DamagedVideoError
from tubelet.media.text import numbered_lines

EXAMPLE = '{"frame":0,"time":0.0,"objects":[{"id":1,"label":"car","score":0.9,"box":[x0,y0,x1,y1]}]}'
# A first reading finds where each track ends. These are many times faster than parsing every line.
IDS = re.compile(r'"id"\s*:\s*(\d{1,16})')
ENDED = re.compile(r'"ended"\s*:\s*\[([^\]]*)')
FAR_CORNERS = re.compile(r'"box"\s*:\s*\[[^,\]]*,[^,\]]*,\s*(\d+(?:\.\d+)?)\s*,\s*(\d+(?:\.\d+)?)\s*\]')
STILL_GOING = 300  # lines from the end, within which a track that is not said to have ended has not


def read(path: str | os.PathLike[str]) -> Generator[Frame, None, None]:
    """The frames of a .jsonl file that Tubelet wrote, with no images. Ids and labels may have been corrected.

    A file whose last line is cut off raises DamagedVideoError after its last whole one.
    """
    return SavedRun(Path(path)).frames()


class SavedRun:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".jsonl":
            raise TubeletError(
                f"{path}: only .jsonl files hold all of a run's results; track with -o FILE.jsonl"
            )
        self.path, self.length, self._last_line = path, 0, 0
        self._class_ids: dict[str, int] = {}
        self._ends: defaultdict[int, list[int]] = defaultdict(list)  # ids, by the line on which they end
        self.time_zone: tzinfo | None = None  # of its wall times
        self._extent = MAX_SIDE, MAX_SIDE
        if path.exists() and not path.is_file():
            raise TubeletError(f"{path}: is not a file; save the results as one")
        self._survey()
        frames = self.frames()
        if (first := next(frames, None)) is None:
            raise TubeletError(f"{path}: holds no frame")
        self.first, self.frame_rate = first, DEFAULT_FRAME_RATE
        try:
            if (second := next(frames, None)) is not None and second.time > first.time:
                self.frame_rate = (second.index - first.index + second.dropped) / (second.time - first.time)
        except DamagedVideoError:
            pass
        frames.close()

    def frames(self, size: tuple[int, int] | None = None) -> Generator[Frame, None, None]:
        """size: for a file that does not state it."""
        last = None
        for number, line in numbered_lines(self.path):
            if number > self._last_line:  # a camera has added it since the first reading
                return
            try:
                frame = self._frame(json.loads(line), number, size or self._extent)
                if last is not None and (frame.index <= last.index or frame.time < last.time):
                    raise TubeletError(
                        f"{self.path}, line {number}: frame {frame.index} follows frame {last.index}; "
                        "a file must hold one run, in order"
                    )
            except (json.JSONDecodeError, RecursionError):
                if number == self._last_line and last is not None:
                    raise DamagedVideoError(
                        f"{self.path}: its last line is cut off or not JSON; kept the others"
                    ) from None
                raise TubeletError(
                    f"{self.path}, line {number}: not one JSON object such as {EXAMPLE}"
                ) from None
            except ValueError as error:
                raise TubeletError(
                    f"{self.path}, line {number}: {error}; a line looks like {EXAMPLE}"
                ) from None
            yield (last := frame)

    def _survey(self) -> None:
        seen: dict[str, int] = {}
        ended: dict[str, int] = {}
        right = bottom = 0.0
        self.has_size = True
        for number, line in numbered_lines(self.path):
            if not self.length:
                self.has_size = '"size"' in line
            self.length, self._last_line = self.length + 1, number
            seen.update(dict.fromkeys(IDS.findall(line), number))
            if match := ENDED.search(line):
                ended.update(dict.fromkeys(re.findall(r"\d+", match[1]), number))
            if not self.has_size and (corners := FAR_CORNERS.findall(line)):
                rights, bottoms = zip(*corners, strict=True)
                right, bottom = max(right, *map(float, rights)), max(bottom, *map(float, bottoms))
        for id, number in seen.items():  # a corrected id may go on after it is said to have ended
            if id in ended or not self.has_size or number < self._last_line - STILL_GOING:
                self._ends[max(number, ended.get(id, 0))].append(int(id))
        # Boxes are cut off at the frame's edge, so a whole number that none passes is that edge.
        width, height = (int(side) if side and side.is_integer() else MAX_SIDE for side in (right, bottom))
        self._extent = width, height

    def _frame(self, record: Any, number: int, size: tuple[int, int]) -> Frame:
        index, time, objects = (field_of(record, key) for key in ("frame", "time", "objects"))
        if not is_whole(index) or index < 0:
            raise ValueError('"frame" is not a whole number counted from 0')
        gap, dropped, size = record.get("gap", 0.0), record.get("dropped", 0), record.get("size", size)
        if not (is_number(time) and is_number(gap) and is_whole(dropped)):
            raise ValueError('"time", "gap" or "dropped" is not a number')
        if not (
            isinstance(size, list | tuple) and len(size) == 2 and all(is_whole(s) and s > 0 for s in size)
        ):
            raise ValueError('"size" is not a width and a height')
        if not isinstance(objects, list):
            raise ValueError('"objects" is not a list')
        ids, labels, boxes, scores = _columns(objects)
        for label, item in zip(labels, objects, strict=True):
            if label not in self._class_ids:
                self._name_class(label, item.get("class_id"))
        return Frame(
            index=int(index),
            time=float(time),
            keyframe=bool(record.get("keyframe")),
            image=None,
            boxes=boxes,
            ids=np.array(ids, np.int64),
            class_ids=np.array([self._class_ids[label] for label in labels], np.int64),
            labels=np.array(labels, np.str_),
            scores=scores,
            ended_ids=np.array(sorted(self._ends.get(number, ())), np.int64),
            detected=np.array([item.get("detected") is True for item in objects], bool),
            size=(int(size[0]), int(size[1])),
            wall_time=self._wall_time(record.get("wall_time")),
            dropped=int(dropped),
            gap=float(gap),
        )

    def _name_class(self, label: str, class_id: Any) -> None:
        """The label decides, since that is what people correct."""
        if len(label) > 100:
            raise ValueError('"label" is not a class name')
        taken = self._class_ids.values()
        self._class_ids[label] = (
            int(class_id) if is_whole(class_id) and class_id not in taken else max(taken, default=-1) + 1
        )

    def _wall_time(self, text: Any) -> float | None:
        if text is None:
            return None
        date = parse_date(str(text))
        self.time_zone = self.time_zone or date.tzinfo
        return date.timestamp()


def parse_date(text: str) -> datetime:
    """ISO 8601; in local time unless it names its offset."""
    try:
        date = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
        return date if date.tzinfo else date.astimezone()
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text[:40]!r} is not a date and time, such as 2027-01-04T08:00:00") from None


def _columns(objects: list[Any]) -> tuple[list[int], list[str], Any, Any]:
    """Ids, labels, boxes and scores. Each object is checked by itself only if the whole looks wrong."""
    try:
        ids, labels = [item["id"] for item in objects], [item["label"] for item in objects]
        table = np.array([(*item["box"], item["score"]) for item in objects]).reshape(len(objects), 5)
        plain = not objects or (
            table.dtype.kind == "f"
            and {*map(type, ids)} == {int}
            and 0 <= min(ids) <= max(ids) < 2**53
            and all(type(label) is str and label == " ".join(label.split()) for label in set(labels))
            and abs(table).max() < 2**53
            and (table[:, 2:4] >= table[:, :2]).all()
        )
    except (KeyError, TypeError, ValueError):
        plain = False
    if not plain:
        labels, rows = zip(*map(parse_object, objects), strict=True)  # type: ignore[assignment]
        ids, table = [int(row[0]) for row in rows], np.array([(*row[2:], row[1]) for row in rows], float)
        if min(ids) < 0:
            raise ValueError('an object has no "id" of 0 or more; these are detections, not tracks')
    if len(set(ids)) < len(ids):
        raise ValueError(f"id {max(ids, key=ids.count)} is there twice; give each object its own")
    return ids, labels, table[:, :4].astype(np.float32), table[:, 4].astype(np.float32)
