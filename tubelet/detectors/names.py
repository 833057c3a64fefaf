"""Class names: from a list, a file or a model's metadata."""

import ast
import json
import os
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tubelet.errors import TubeletError
from tubelet.media.text import numbered_lines

Labels = str | os.PathLike[str] | Sequence[str]
MOST_LABELS, LONGEST_LABEL, LONGEST_FILE = 100_000, 100, 4_000_000
UNUSED = "N/A"  # the name of a class id that has no class
CONTROLS = re.compile("[\\0-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")
NUMBERED = re.compile(r"(\d{1,5})(?:\s*[:,;=)]\s*|\.?\s+)(.+)")
COMMENT = re.compile(r"(^|\s)#(\s.*)?$|^#.*")
QUOTED = re.compile(r"""(["'])(.*)\1,?""")


@dataclass(frozen=True)
class Names:
    by_id: tuple[str, ...]
    where: str
    from_one: bool = False  # they were numbered, and not from 0
    ids: bool = True  # False where those numbers may only count the lines of a list

    def for_classes(self, count: int | None) -> tuple[str, ...]:
        """By the class ids of a model that has `count` classes, if that is known."""
        if self.from_one and count == len(self.by_id) - 1:
            return self.by_id[1:]
        if self.from_one and count is None and not self.ids:
            raise TubeletError(
                f"{self.where}: is numbered from 1, and the class ids may start at 0 or 1; number it "
                f"from 0, with a first line `0: {UNUSED}` if no class has that id"
            )
        return self.by_id


def read_labels(labels: Labels) -> Names:
    """labels: the names by class id; or a file with one a line, a .json list or object, or a data.yaml."""
    if not isinstance(labels, str | os.PathLike):
        return checked_names(dict(labels) if isinstance(labels, Mapping) else list(labels), "labels")
    path = Path(labels)
    lines, length = [], 0
    for number, line in numbered_lines(path):
        if (length := length + len(line)) > LONGEST_FILE:
            raise TubeletError(f"{path}: over {LONGEST_FILE:,} characters; give a list of class names")
        lines.append((number, line))
    if path.suffix.lower() == ".json":
        try:
            return checked_names(json.loads("".join(line for _, line in lines)), str(path))
        except (ValueError, RecursionError):
            raise TubeletError(f'{path}: not JSON such as ["person", "car"]') from None
    return _from_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else _from_lines(path, lines)


def _from_yaml(path: Path) -> Names:
    import yaml

    try:  # this loader leaves a class called "no" or "1" as text
        entries = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise TubeletError(f"{path}: not YAML ({' '.join(str(error).split())[:200]})") from None
    return checked_names(entries.get("names", entries) if isinstance(entries, dict) else entries, str(path))


def _from_lines(path: Path, numbered: list[tuple[int, str]]) -> Names:
    lines = [(number, text) for number, line in numbered if (text := COMMENT.sub("", line).strip())]
    matches = [match for _, text in lines if (match := NUMBERED.fullmatch(text))]
    by_id = {int(match[1]): _unquoted(match[2]) for match in matches}
    # "1 euro" and "2 euro" are names.
    has_ids = 0 in by_id or (1 in by_id and len(set(by_id.values())) == len(by_id))
    if has_ids and len(matches) == len(lines):
        if len(by_id) < len(lines):
            raise TubeletError(f"{path}: gives two names the same number; give each class id one")
        return replace(checked_names(by_id, str(path)), ids=False)
    if has_ids and 2 * len(by_id) > len(lines):
        number = next(number for number, text in lines if not NUMBERED.fullmatch(text))
        raise TubeletError(
            f"{path}, line {number}: has no class id, as other lines do; number it or remove it"
        )
    for number, text in lines:
        if text.endswith((":", "{", "[")) or (len(lines) == 1 and re.search("[,;\t]", text)):
            raise TubeletError(
                f"{path}, line {number}: not a name; write one a line, in the order of the class ids"
            )
    return checked_names([_unquoted(text) for _, text in lines], str(path))


def _unquoted(text: str) -> str:
    return match[2] if (match := QUOTED.fullmatch(text)) else text


def stored_labels(text: str, where: str) -> Names:
    """text: a model's `names` entry, which Ultralytics writes as a Python literal."""
    try:
        return checked_names(ast.literal_eval(text), where)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise TubeletError(f"{where}: its class names cannot be read; give them with --labels FILE") from None


def checked_names(names: Any, where: str) -> Names:
    """names: a list, or a dictionary by class id."""
    from_one = False
    if isinstance(names, dict) and all(re.fullmatch(r"\d{1,5}", str(key)) for key in names):
        by_id = {int(key): name for key, name in names.items()}
        from_one = 0 not in by_id
        names = [by_id.get(number, UNUSED) for number in range(max(by_id, default=-1) + 1)]
    if not (isinstance(names, list) and 0 < len(names) <= MOST_LABELS and names.count(UNUSED) < len(names)):
        raise TubeletError(f"{where}: needs one or more class names, listed in the order of their ids")
    checked = tuple(checked_name(name, f"class {number}", where) for number, name in enumerate(names))
    return Names(checked, where, from_one)


def checked_name(given: Any, what: str, where: str) -> str:
    name = " ".join(given.split()) if isinstance(given, str) else ""
    if not 0 < len(name) <= LONGEST_LABEL or CONTROLS.search(name):
        raise TubeletError(
            f"{where}: {what} is {reprlib.repr(given)}; "
            f"class names are text of 1 to {LONGEST_LABEL} characters"
        )
    return name


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """A model's labels: ids that share a name are one class."""
    return tuple(dict.fromkeys(name for name in names if name != UNUSED))


def class_ids(names: Sequence[str]) -> list[int]:
    """For each of a model's ids, its place in `distinct(names)`, or -1."""
    places = {label: number for number, label in enumerate(distinct(names))}
    return [places.get(name, -1) for name in names]
