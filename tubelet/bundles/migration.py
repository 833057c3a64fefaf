"""Reads a format 1 manifest as format 2. The changes are data, format1.json, which libtubelet applies too.

Its graphs stay as they are. They never ask to skip a frame, so today's loop runs them on every one.
"""

import json
from pathlib import Path
from typing import Any

CHANGES = Path(__file__).with_name("format1.json")


def from_format_1(entries: dict[str, Any]) -> dict[str, Any]:
    import jsonpatch

    changes = json.loads(CHANGES.read_text(encoding="utf-8"))

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: renamed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [renamed(item) for item in value]
        for old, new in changes["prefixes"].items():
            if isinstance(value, str) and value.startswith(old):
                return new + value.removeprefix(old)
        return changes["tensors"].get(value, value)

    try:
        return jsonpatch.apply_patch(
            {**entries, "programs": renamed(entries.get("programs"))}, changes["patch"]
        )
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        raise ValueError("it lacks entries of format 1") from None
