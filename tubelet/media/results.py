"""Reads boxes back from a MOT .txt or a .jsonl file: detections, or tracks to score."""

import json
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from tubelet.errors import TubeletError
from tubelet.media.mot import Rows, read_rows
from tubelet.media.text import numbered_lines

EXAMPLE = '{"frame":0,"objects":[{"label":"person","score":0.9,"box":[x0,y0,x1,y1]}]}'


def read_results(path: Path) -> Rows:
    """In order of frame. Objects without an id get -1."""
    if path.suffix.lower() == ".txt":
        return read_rows(path)
    if path.suffix.lower() == ".jsonl":
        return _read_jsonl(path)
    raise TubeletError(f"{path}: boxes are read from .txt (MOTChallenge) and .jsonl files only")


def _read_jsonl(path: Path) -> Rows:
    values = array("d")
    labels: dict[str, int] = {}
    for number, line in numbered_lines(path):
        try:
            record = json.loads(line, parse_int=float)  # `int` has an error of its own for long numbers
            frame = field_of(record, "frame")
            if isinstance(frame, str):
                raise ValueError('"frame" is text; write numbers without quotes')
            if not is_whole(frame) or frame < 0:
                raise ValueError('"frame" is not a whole number counted from 0')
            if not isinstance(objects := field_of(record, "objects"), list):
                raise ValueError('"objects" is not a list')
            for item in objects:
                label, numbers = parse_object(item)
                values.extend([frame, labels.setdefault(label, len(labels)), *numbers])
        except (json.JSONDecodeError, RecursionError):
            raise TubeletError(f"{path}, line {number}: not one JSON object such as {EXAMPLE}") from None
        except ValueError as error:
            raise TubeletError(f"{path}, line {number}: {error}; a line looks like {EXAMPLE}") from None
    table = np.array(values).reshape(-1, 8)
    frames, label_numbers, ids = table[:, :3].astype(np.int64).T
    names = np.array(list(labels), np.str_)[label_numbers]
    rows = Rows(frames, ids, table[:, 4:].astype(np.float32), table[:, 3].astype(np.float32), names)
    return rows[np.argsort(frames, kind="stable")]


def parse_object(item: Any) -> tuple[str, list[float]]:
    label, box, score = field_of(item, "label"), field_of(item, "box"), field_of(item, "score")
    if not isinstance(label, str) or len(label) > 100:
        raise ValueError('"label" is not a class name')
    if not isinstance(box, list) or len(box) != 4 or not all(map(is_number, box)):
        raise ValueError('"box" is not four numbers')
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"the box {box} is not corners, top left first")
    if not is_number(score):
        raise ValueError('"score" is not a number')
    if not is_whole(track := item.get("id", -1)):
        raise ValueError('"id" is not a whole number')
    return " ".join(label.split()), [track, score, *box]


def field_of(record: Any, key: str) -> Any:
    if not isinstance(record, dict) or key not in record:
        raise ValueError(f'"{key}" is missing')
    return record[key]


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**53


def is_whole(value: Any) -> bool:
    return is_number(value) and value == int(value)
