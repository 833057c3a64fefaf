"""MOTChallenge text files and sequence folders. They count frames and pixels from 1; Tubelet from 0."""

import configparser
import math
import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.text import numbered_lines

COLUMNS = "frame, id, left, top, width, height, score"
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #REF!
THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2},\d{3}(?!\d)")
PEDESTRIAN = 1
# MOT17's person on a vehicle, static person, distractor and reflection: neither a hit nor a false alarm.
DISTRACTORS = (2, 7, 8, 12)
LAST_MOT17_CLASS = 13
LARGEST = 2**53


@dataclass(frozen=True)
class Rows:
    """Boxes of many frames, one a row."""

    frames: NDArray[np.int64]  # (N,) from 0
    ids: NDArray[np.int64]  # (N,)
    boxes: NDArray[np.float32]  # (N, 4) corners, pixels from 0
    scores: NDArray[np.float32]  # (N,)
    labels: NDArray[np.str_]  # (N,)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "Rows":
        return Rows(self.frames[rows], self.ids[rows], self.boxes[rows], self.scores[rows], self.labels[rows])

    @classmethod
    def from_frames(cls, frames: Iterable[Frame]) -> "Rows":
        """Keeps no image, so `frames` may be a whole run of `tubelet.track`."""
        empty = [np.empty(0, np.int64)] * 2 + [np.empty((0, 4), np.float32), np.empty(0, np.float32)]
        parts = [(np.full(len(f), f.index), f.ids, f.boxes, f.scores, f.labels) for f in frames]
        return cls(*map(np.concatenate, zip((*empty, np.empty(0, np.str_)), *parts, strict=True)))

    def on_frame(self, frame: int) -> "Rows":
        """The rows must be in order of frame."""
        return self[np.arange(*np.searchsorted(self.frames, [frame, frame + 1]))]


@dataclass(frozen=True)
class SequenceInfo:
    """What seqinfo.ini says."""

    name: str
    source: Path  # video.mp4, or the folder of images
    frame_rate: float
    length: int
    width: int
    height: int


@dataclass(frozen=True)
class GroundTruth:
    """What gt.txt says."""

    truth: Rows  # the objects to find, by frame and id
    ignored: Rows  # the rest of gt.txt, labelled "distractor" or "ignored"; scoring needs them


@dataclass(frozen=True)
class Sequence(GroundTruth, SequenceInfo):
    """A labelled video."""


def read_rows(path: Path) -> Rows:
    """A file of detections or tracks, by frame and id. The format has no classes: every row is a person."""
    table = _read_table(path)
    return _rows(table, np.full(len(table), "person"))


def read_info(folder: Path) -> SequenceInfo:
    path = folder / "seqinfo.ini"
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_file(line for _, line in numbered_lines(path))
    except configparser.Error as error:
        raise TubeletError(f"{path}: not an INI file ({error.message.splitlines()[0]})") from None

    def text(key: str) -> str:
        return parser.get("Sequence", key, fallback="").strip('"')

    def positive(key: str) -> float:
        if not (value := _number(text(key))) > 0:
            raise TubeletError(f"{path}: [Sequence] needs {key} set to a number over 0, not {text(key)!r}")
        return value

    video = folder / "video.mp4"
    return SequenceInfo(
        name=text("name") or folder.resolve().name,
        source=video if video.exists() else folder / (text("imDir") or "img1"),
        frame_rate=positive("frameRate"),
        length=int(positive("seqLength")),
        width=int(positive("imWidth")),
        height=int(positive("imHeight")),
    )


def read_sequence(folder: Path) -> Sequence:
    """A folder with seqinfo.ini, gt/gt.txt and, if its objects are not pedestrians, gt/labels.txt."""
    if not (folder / "seqinfo.ini").is_file():
        raise TubeletError(f"{folder}: not a sequence folder (one that holds seqinfo.ini and gt/gt.txt)")
    info, labelled = read_info(folder), read_truth(folder / "gt/gt.txt")
    check_tracks(labelled.truth, str(folder / "gt/gt.txt"), info.length)
    return Sequence(**vars(info), **vars(labelled))


def read_truth(path: Path) -> GroundTruth:
    """A gt.txt. Column 8 is a line of the labels.txt beside it or, without one, a MOT17 class."""
    table, names = _read_table(path, flags=True), path.with_name("labels.txt")
    flagged, classes = table[:, 6] != 0, table[:, 7]
    if names.exists():
        labels = _named(classes, names)
    elif np.isin(classes, np.arange(1, LAST_MOT17_CLASS + 1)).all():
        flagged &= classes == PEDESTRIAN
        labels = np.where(np.isin(classes, DISTRACTORS), "distractor", np.where(flagged, "person", "ignored"))
    else:  # MOT15, whose eighth column is a position in the world
        labels = np.where(flagged, "person", "ignored")
    truth, ignored = _rows(table[flagged], labels[flagged]), _rows(table[~flagged], labels[~flagged])
    check_tracks(truth, str(path))
    return GroundTruth(truth, ignored)


def check_tracks(rows: Rows, name: str, length: int | None = None) -> None:
    """Refuse rows that cannot be the tracks of a video with `length` frames."""
    if length is not None and (rows.frames >= length).any():
        raise TubeletError(
            f"{name}: has boxes on frame {rows.frames.max() + 1} (counted from 1), "
            f"but the sequence has {length} frames; is it from another video?"
        )
    pairs, counts = np.unique(np.stack([rows.frames, rows.ids], 1), axis=0, return_counts=True)
    if (counts > 1).any():
        frame, track = pairs[counts.argmax()]
        raise TubeletError(
            f"{name}: id {track} is on frame {frame + 1} (counted from 1) {counts.max()} times; "
            "each object needs an id of its own"
        )


def _named(classes: NDArray[np.float64], path: Path) -> NDArray[np.str_]:
    names = dict(numbered_lines(path))
    if unknown := set(classes.tolist()) - set(names):
        raise TubeletError(f"{path}: has no name on line {min(unknown):g}, which column 8 of gt.txt asks for")
    return np.array([names[number] for number in classes.tolist()], np.str_)


def _rows(table: NDArray[np.float64], labels: NDArray[np.str_]) -> Rows:
    corner = table[:, 2:4] - 1
    rows = Rows(
        frames=table[:, 0].astype(np.int64) - 1,
        ids=table[:, 1].astype(np.int64),
        boxes=np.concatenate([corner, corner + table[:, 4:6]], 1).astype(np.float32),
        scores=table[:, 6].astype(np.float32),
        labels=labels,
    )
    return rows[np.lexsort((rows.ids, rows.frames))]


def _read_table(path: Path, flags: bool = False) -> NDArray[np.float64]:
    """(N, 8): the first eight columns, with -1 where a row has seven. flags: column 7 is at most 1."""
    values = array("d")
    fewest = 10  # columns
    suspects: dict[int, int] = {}  # by their count of columns, the first line that may have a thousands comma
    for number, line in numbered_lines(path):
        if COMMENT.match(line) or not line.strip(",; \t"):
            continue
        try:
            row = _parse_row(line)
        except ValueError as error:
            raise TubeletError(f"{path}, line {number}: {error}; a row is {COLUMNS}") from None
        values.extend([*row, -1][:8])
        fewest = min(fewest, max(len(row), line.count(",") + 1))  # empty last cells count
        count = 11 if flags and row[6] > 1 else len(row)  # the height has moved into the flag's place
        if count not in suspects and THOUSANDS.search(line):
            suspects[count] = number
    if shifted := [number for count, number in suspects.items() if count > fewest]:
        raise TubeletError(
            f"{path}, line {min(shifted)}: has a column too many, as if a number had a thousands comma; "
            "write 1,234 as 1234"
        )
    return np.array(values).reshape(-1, 8)


def _parse_row(line: str) -> list[float]:
    # One separator a line, so that a decimal comma is refused instead of being read as two columns.
    separator = next((mark for mark in ";\t," if mark in line), None)
    fields = line.rstrip(",; \t").split(separator)
    if '"' in line:
        fields = [_unquoted(field) for field in fields]
    row = _numbers(fields)
    if not 7 <= len(row) <= 10:
        raise ValueError(f"{len(row)} columns, not 7 to 10")
    if row[0] < 1 or not row[0].is_integer():
        raise ValueError(f"frame {fields[0].strip()} is not a whole number counted from 1")
    if not row[1].is_integer():
        raise ValueError(f"id {fields[1].strip()} is not a whole number")
    if min(row[4:6]) < 0:
        raise ValueError("the width or height is negative")
    return row


def _numbers(fields: list[str]) -> list[float]:
    try:  # all at once, since a file may have a million rows
        row = list(map(float, fields))
        if sum(map(abs, row)) < LARGEST:
            return row
    except ValueError:
        pass
    for field in fields:
        if math.isnan(_number(field)):
            raise ValueError(f"{field.strip()[:30]!r} is not a plain number")
    return row


def _unquoted(field: str) -> str:
    if field.count('"') % 2:
        raise ValueError("a number in quotes holds a separator; write 1,234 as 1234, and 1,5 as 1.5")
    return field.strip(' "')


def _number(text: str) -> float:
    """NaN for anything but a number that fits every column's type."""
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return value if abs(value) < LARGEST else math.nan
