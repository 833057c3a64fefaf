"""Lines and zones as a user writes them: on the command line, or to the server."""

from collections.abc import Sequence
from typing import Any

from tubelet.analytics.counting import Counter
from tubelet.errors import TubeletError


def open_counter(line: Sequence[str] = (), zone: Sequence[str] = (), point: str = "bottom") -> Counter:
    """line, zone: each [NAME=]X0,Y0,X1,Y1..."""
    return Counter(lines=_named(line, "line"), zones=_named(zone, "zone"), point=point)


def _named(shapes: Sequence[str], kind: str) -> dict[str, Any]:
    named = {}
    for number, text in enumerate(shapes, 1):
        name, _, points = text.rpartition("=")
        named[name.strip() or f"{kind} {number}"] = points.replace(",", " ").split()
    if len(named) < len(shapes):
        raise TubeletError(f"{kind}: two have the same name; give each its own")
    return named
