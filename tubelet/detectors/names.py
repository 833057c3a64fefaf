"""Class names: from a list, a file or a model's metadata."""

import ast
import json
import os
import re
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tubelet.errors import TubeletError
from tubelet.media.text import numbered_lines

Labels = str | os.PathLike[str] | Sequence[str]
MOST_LABELS, LONGEST_LABEL = 100_000, 100
CONTROLS = re.compile("[\\0-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")
NUMBERED = re.compile(r"(\d{1,5})(?::\s*|\s+)(.+)")


def read_labels(labels: Labels) -> tuple[str, ...]:
    """labels: the names by class id, or a file with one a line, or a .json list or id-to-name object."""
    if not isinstance(labels, str | os.PathLike):
        return _checked(labels if isinstance(labels, dict) else list(labels), "labels")
    path = Path(labels)
    lines = [line for _, line in numbered_lines(path)]
    if path.suffix.lower() == ".json":
        try:
            return _checked(json.loads("".join(lines)), str(path))
        except (ValueError, RecursionError):
            raise TubeletError(f'{path}: not JSON such as ["person", "car"]') from None
    if path.suffix.lower() in (".yaml", ".yml") or (len(lines) == 1 and "," in lines[0]):
        raise TubeletError(f"{path}: not a list of names; write one a line, in the order of the class ids")
    numbered = {match[1]: match[2] for match in map(NUMBERED.fullmatch, lines) if match}
    return _checked(numbered if len(numbered) == len(lines) and "0" in numbered else lines, str(path))


def stored_labels(text: str, where: str) -> tuple[str, ...]:
    """text: a model's `names` entry, which Ultralytics writes as a Python literal."""
    try:
        return _checked(ast.literal_eval(text), where)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise TubeletError(f"{where}: its class names cannot be read; give them with --labels FILE") from None


def _checked(names: Any, where: str) -> tuple[str, ...]:
    if isinstance(names, dict) and all(str(key).isdecimal() and int(key) < MOST_LABELS for key in names):
        by_id = {int(key): name for key, name in names.items()}
        names = [by_id.get(number, "N/A") for number in range(max(by_id, default=-1) + 1)]
    if not (isinstance(names, list) and 0 < len(names) <= MOST_LABELS):
        raise TubeletError(f"{where}: needs one or more class names, listed in the order of their ids")
    return tuple(checked_name(name, f"class {number}", where) for number, name in enumerate(names))


def checked_name(given: Any, what: str, where: str) -> str:
    name = " ".join(given.split()) if isinstance(given, str) else ""
    if not 0 < len(name) <= LONGEST_LABEL or CONTROLS.search(name):
        raise TubeletError(
            f"{where}: {what} is {reprlib.repr(given)}; "
            f"class names are text of 1 to {LONGEST_LABEL} characters"
        )
    return name
