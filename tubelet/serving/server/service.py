"""What all requests share: the engine, the places for streams, and the state of the drain."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection

from tubelet.engine.engine import Engine
from tubelet.serving.server.metrics import Metrics
from tubelet.serving.server.settings import Settings
from tubelet.serving.server.sharing import SharedBackend

STOPPING = "the server is stopping; try again on another, or once it is back"
RETRY = {"Retry-After": "1"}

T = TypeVar("T")


class Slot:
    """One stream's thread. Calls run in order, so `cleanup` is never closed under a call still running."""

    def __init__(self, engine: Engine, kind: str) -> None:
        self.engine, self.kind, self.cleanup = engine, kind, contextlib.ExitStack()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"tubelet-{kind}")

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))

    async def close(self) -> None:
        closed = self._thread.submit(self.cleanup.close)
        self._thread.shutdown(wait=False)
        with anyio.CancelScope(shield=True):
            await asyncio.shield(asyncio.wrap_future(closed))


class Service:
    """Used on the event loop alone."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits, self.metrics = settings, settings.limits, Metrics()
        self.slots: set[Slot] = set()
        self.draining = asyncio.Event()  # no new streams, and endless ones end
        self.overdue = False  # uploads end too
        self._engine: Engine | None = None

    def adopt(self, engine: Engine) -> None:
        engine.backend = SharedBackend(engine.backend, self.metrics)
        self._engine = engine

    def ready_engine(self) -> Engine:
        if self.draining.is_set():
            raise HTTPException(503, STOPPING, RETRY)
        if self._engine is None:
            raise HTTPException(503, "the models are loading; wait until /readyz answers 200", RETRY)
        return self._engine

    @contextlib.asynccontextmanager
    async def slot(self, kind: str) -> AsyncIterator[Slot]:
        engine = self.ready_engine()
        if len(self.slots) >= self.limits.streams:
            raise HTTPException(
                429, f"all {self.limits.streams} streams are in use; try again when one has ended", RETRY
            )
        slot = Slot(engine, kind)
        self.slots.add(slot)
        self.metrics.streams.labels(kind).inc()
        try:
            yield slot
        finally:
            await self.release(slot)

    async def release(self, slot: Slot) -> None:
        """Call it before the answer's end is sent, or the client's next request could find no place."""
        if slot in self.slots:
            try:
                await slot.close()
            finally:
                self.slots.remove(slot)
                self.metrics.streams.labels(slot.kind).dec()

    def check_frame(self, width: int, height: int) -> None:
        if width * height > self.limits.frame_pixels:
            raise HTTPException(
                413,
                f"frames of {width}x{height} are over the limit of {self.limits.frame_pixels:,} pixels; "
                "scale them down",
            )


async def _service(connection: HTTPConnection) -> Service:
    return connection.app.state.service


TheService = Annotated[Service, Depends(_service)]
