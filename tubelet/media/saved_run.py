"""Reads a run's .jsonl back as frames."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Generator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.results import is_whole
from tubelet.media.source import DEFAULT_FRAME_RATE, MAX_SIDE, DamagedVideoError
from tubelet.media.text import numbered_lines

EXAMPLE = '{"frame":0,"time":0.0,"objects":[{"id":1,"label":"car","score":0.9,"box":[x0,y0,x1,y1]}]}'
# A first reading finds where each track ends. These are many times faster than parsing every line.
IDS = re.compile(r'"id"\s*:\s*"?(\d{1,16})')
ENDED = re.compile(r'"ended"\s*:\s*\[([^\]]*)')
FAR_CORNERS = re.compile(r'"box"\s*:\s*\[[^,\]]*,[^,\]]*,\s*(\d+(?:\.\d+)?)\s*,\s*(\d+(?:\.\d+)?)\s*\]')
STILL_GOING = 300  # lines from the end, within which a track that is not said to have ended has not

Number = Annotated[float, msgspec.Meta(gt=-(2**53), lt=2**53)]
Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
Side = Annotated[int, msgspec.Meta(gt=0, lt=2**53)]


class _Object(msgspec.Struct, gc=False):
    label: Annotated[str, msgspec.Meta(max_length=100)]
    score: Number
    box: tuple[Number, Number, Number, Number]
    id: Annotated[int, msgspec.Meta(lt=2**53)] = -1
    detected: bool = False
    class_id: Any = None

    def __post_init__(self) -> None:
        x0, y0, x1, y1 = self.box
        if x1 < x0 or y1 < y0:
            raise ValueError(f"the box {list(self.box)} is not corners, top left first")
        if self.id < 0:
            raise ValueError('these are detections, not tracks: there is no "id" of 0 or more')


class _Line(msgspec.Struct, gc=False):
    frame: Whole
    time: Number
    objects: list[_Object]
    keyframe: bool = False
    size: tuple[Side, Side] | None = None
    wall_time: str | None = None
    dropped: Whole = 0
    gap: Number = 0.0


DECODER = msgspec.json.Decoder(_Line, strict=False)  # so that 2.0 is an id, as pandas may save it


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
        self._labels: dict[str, str] = {}  # as they are written, and with tidy spaces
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
                frame = self._frame(DECODER.decode(line), number, size or self._extent)
                if last is not None and (frame.index <= last.index or frame.time < last.time):
                    raise TubeletError(
                        f"{self.path}, line {number}: frame {frame.index} follows frame {last.index}; "
                        "a file must hold one run, in order"
                    )
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                is_json = type(error) in (msgspec.ValidationError, ValueError)
                if not is_json and number == self._last_line and last is not None:
                    raise DamagedVideoError(
                        f"{self.path}: its last line is cut off or not JSON; kept the others"
                    ) from None
                cause = f"{error}; a line looks like" if is_json else "not one JSON object such as"
                raise TubeletError(f"{self.path}, line {number}: {cause} {EXAMPLE}") from None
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

    def _frame(self, line: _Line, number: int, size: tuple[int, int]) -> Frame:
        objects = line.objects
        ids = [item.id for item in objects]
        if len(set(ids)) < len(ids):
            twice = Counter(ids).most_common(1)[0][0]
            raise ValueError(f"id {twice} is there twice; give each object its own")
        labels = [self._labels.get(item.label) or self._new_label(item) for item in objects]
        return Frame(
            index=line.frame,
            time=line.time,
            keyframe=line.keyframe,
            image=None,
            boxes=np.array([value for item in objects for value in item.box], np.float32).reshape(-1, 4),
            ids=np.array(ids, np.int64),
            class_ids=np.array([self._class_ids[label] for label in labels], np.int64),
            labels=np.array(labels, np.str_),
            scores=np.array([item.score for item in objects], np.float32),
            ended_ids=np.array(sorted(self._ends.get(number, ())), np.int64),
            detected=np.array([item.detected for item in objects], bool),
            size=line.size or size,
            wall_time=self._wall_time(line.wall_time),
            dropped=line.dropped,
            gap=line.gap,
        )

    def _new_label(self, item: _Object) -> str:
        """The label decides the class, since that is what people correct."""
        label = self._labels[item.label] = " ".join(item.label.split())
        taken = self._class_ids.values()
        free = is_whole(item.class_id) and item.class_id not in taken
        self._class_ids.setdefault(label, int(item.class_id) if free else max(taken, default=-1) + 1)
        return label

    def _wall_time(self, text: str | None) -> float | None:
        if text is None:
            return None
        date = parse_date(text)
        self.time_zone = self.time_zone or date.tzinfo
        return date.timestamp()


def parse_date(text: str) -> datetime:
    """ISO 8601; in local time unless it names its offset."""
    try:
        date = datetime.fromisoformat(text.strip().replace("Z", "+00:00"))
        return date if date.tzinfo else date.astimezone()
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text[:40]!r} is not a date and time, such as 2027-01-04T08:00:00") from None
