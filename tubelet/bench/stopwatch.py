"""Adds up the time of each part of a clip's work."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)

    def run(self, part: str, work: Callable[..., Any], *inputs: Any) -> Any:
        began = time.perf_counter()
        result = work(*inputs)
        self._seconds[part] += time.perf_counter() - began
        return result

    def ms_per_frame(self, frames: int) -> dict[str, float]:
        return {part: 1000 * seconds / frames for part, seconds in self._seconds.items()}
