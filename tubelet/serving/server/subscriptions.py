"""What one reader of a camera has yet to read."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator

from tubelet.serving.server.replies import line
from tubelet.serving.server.results import Result
from tubelet.serving.server.schema import Loss

BACKLOG = 256  # results that a subscriber may fall behind by; then it loses the oldest, and is told


class Subscription:
    def __init__(self) -> None:
        self._waiting: deque[Result] = deque()
        self._loss: Loss | None = None
        self._last_lines: list[str] | None = None
        self._changed = asyncio.Event()

    def put(self, result: Result) -> bool:
        """Whether an older result had to go."""
        if self._last_lines is not None:
            return False
        self._waiting.append(result)
        self._changed.set()
        if len(self._waiting) <= BACKLOG:
            return False
        oldest = self._waiting.popleft()
        loss = self._loss = self._loss or Loss(first_frame=oldest.frame, last_frame=oldest.frame)
        loss.results, loss.events, loss.last_frame = (
            loss.results + 1,
            loss.events + oldest.events,
            oldest.frame,
        )
        return True

    def end(self, last_lines: list[str]) -> None:
        if self._last_lines is None:
            self._last_lines = last_lines
        self._changed.set()

    async def lines(self) -> AsyncIterator[str]:
        while self._waiting or self._last_lines is None:
            if not self._waiting:
                self._changed.clear()
                await self._changed.wait()
                continue
            # In one piece, or a reader that is always behind would get nothing but notices.
            notice, self._loss = line({"lost": self._loss.model_dump()}) if self._loss else "", None
            yield notice + self._waiting.popleft().text
        for text in self._last_lines:
            yield text
