"""Turns parsed JSON into dataclasses, holding every value to its annotation."""

import dataclasses
import math
import reprlib
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints


def build(kind: Any, value: Any, where: str = "") -> Any:
    """`value` as a `kind`. A ValueError names the entry that does not fit."""
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _build_dataclass(kind, value, where)
    if origin is UnionType:
        if NoneType in args:
            return None if value is None else build(args[0], value, where)
        if type(value) in args:
            return value
    if origin is tuple and isinstance(value, list):
        return tuple(build(args[0], item, f"{where}[{i}]") for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {
            build(args[0], key, where): build(args[1], item, f"{where}[{reprlib.repr(key)}]")
            for key, item in value.items()
        }
    if origin is Literal and value in args:
        return value
    if kind is float and (type(value) is int or (type(value) is float and math.isfinite(value))):
        return value
    if kind in (bool, int, str) and type(value) is kind:
        return value
    raise ValueError(f"{where or 'the top level'} cannot be {reprlib.repr(value)}")


def _build_dataclass(kind: Any, value: dict[str, Any], where: str) -> Any:
    hints = get_type_hints(kind)
    entries = {}
    for field in dataclasses.fields(kind):
        place = f"{where}.{field.name}".lstrip(".")
        if field.name in value:
            entries[field.name] = build(hints[field.name], value[field.name], place)
        elif field.default is dataclasses.MISSING:
            raise ValueError(f"{place} is missing")
    return kind(**entries)
