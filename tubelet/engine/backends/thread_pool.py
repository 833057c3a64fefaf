"""Shares independent pieces of work among a processor's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class ThreadPool:
    """The caller and `threads - 1` helpers, which start on first use."""

    def __init__(self, threads: int) -> None:
        self._helpers = ThreadPoolExecutor(threads - 1, "tubelet-stage") if threads > 1 else None

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The caller does whatever no helper has begun, so a busy pool, or a nested call, never blocks it."""
        if self._helpers is None or len(items) < 2:
            return [work(item) for item in items]
        try:
            jobs = [self._helpers.submit(work, item) for item in items[:-1]]
        except RuntimeError:  # Python is exiting, and starts no more work on other threads
            return [work(item) for item in items]
        own = {len(jobs): work(items[-1])}
        for i in reversed(range(len(jobs))):
            if jobs[i].cancel():
                own[i] = work(items[i])
        return [own[i] if i in own else jobs[i].result() for i in range(len(items))]
