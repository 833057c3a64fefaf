"""Lines and zones as a user writes them, for the server and for batch runs."""

from collections.abc import Sequence
from typing import Any

from tubelet.analytics.counting import Counter
from tubelet.errors import TubeletError

Counts = dict[str, dict[str, dict[str, int]]]  # by line or zone, event and label


def open_counter(line: Sequence[str] = (), zone: Sequence[str] = (), point: str = "bottom") -> Counter:
    """line, zone: each [NAME=]X0,Y0,X1,Y1..."""
    return Counter(lines=_named(line, "line"), zones=_named(zone, "zone"), point=point)


def counts_of(counter: Counter) -> Counts:
    return {
        name: {move: dict(labels) for move, labels in moves.items()} for name, moves in counter.counts.items()
    }


def _named(shapes: Sequence[str], kind: str) -> dict[str, Any]:
    named = {}
    for number, text in enumerate(shapes, 1):
        name, _, points = text.rpartition("=")
        named[name.strip() or f"{kind} {number}"] = points.replace(",", " ").split()
    if len(named) < len(shapes):
        raise TubeletError(f"{kind}: two have the same name; give each its own")
    return named
