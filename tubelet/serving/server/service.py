"""What all requests share: the engine, the places and memory for streams, and the state of the drain."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import Depends, HTTPException
from fastapi.requests import HTTPConnection

from tubelet.api import Run, track
from tubelet.engine.engine import Engine
from tubelet.engine.options import Mode
from tubelet.engine.stream import Stream
from tubelet.media.source import Source
from tubelet.serving.server import heap
from tubelet.serving.server.memory import Budget, Reservation, stream_bytes
from tubelet.serving.server.metrics import Metrics
from tubelet.serving.server.options import Options
from tubelet.serving.server.replies import RETRY
from tubelet.serving.server.results import Results
from tubelet.serving.server.settings import Settings
from tubelet.serving.server.sharing import SharedBackend

STOPPING = "the server is stopping; try again on another, or once it is back"

T = TypeVar("T")


class Slot:
    """One stream's thread. Calls run in order, so `cleanup` is never closed under a call still running."""

    results: Results  # from `configure` on

    def __init__(self, service: "Service", kind: str) -> None:
        self.engine, self.limits, self.kind = service.ready_engine(), service.limits, kind
        self._budget, self._metrics = service.budget, service.metrics
        self._reservation, self._keywords = Reservation(), dict[str, Any](mode="live")
        self._pixels, self._depth = 0, 0.0
        self._reserve()
        self.cleanup = contextlib.ExitStack()
        self.cleanup.callback(self._budget.end, self._reservation)
        self.cleanup.callback(heap.trim)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"tubelet-{kind}")

    def configure(self, options: Options, default_mode: Mode) -> Stream:
        """Raises for a bad option. Returns a stream, for a caller that has no source to `track`."""
        self._keywords = {**options.keywords(default_mode), "images": False}
        self.results = Results(self.kind, options.counter(), self._metrics)
        return self.engine.stream(**self._keywords)

    def track(self, source: Source) -> Run:
        self.results.check_size(source.width, source.height)
        run = track(source, engine=self.engine, **self._keywords)
        return self.cleanup.enter_context(contextlib.closing(run))

    def admit_frames(self, width: int, height: int, depth: float) -> None:
        """Raises unless there is room for frames of this size, at `depth` bytes a pixel. For any thread."""
        if width * height > self.limits.frame_pixels:
            raise self.too_large(f"frames of {width}x{height}")
        self._pixels, self._depth = max(self._pixels, width * height), max(self._depth, depth)
        self._reserve()

    def too_large(self, frames: str) -> HTTPException:
        limit = self.limits.frame_pixels
        return HTTPException(413, f"{frames} are over the limit of {limit:,} pixels; scale them down")

    def _reserve(self) -> None:
        size = stream_bytes(self.kind, self._keywords, self.limits, self._pixels, self._depth)
        self._budget.grow(self._reservation, size)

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
        self.budget = budget = Budget(self.limits.memory_bytes)
        self.metrics.memory.labels("budget").set(budget.total)
        self.metrics.memory.labels("reserved").set_function(lambda: budget.engine + budget.reserved)
        self.loaded = asyncio.Event()
        self.slots: set[Slot] = set()
        self.draining = asyncio.Event()  # no new streams, and endless ones end
        self.overdue = False  # uploads end too
        self._engine: Engine | None = None

    def adopt(self, engine: Engine) -> None:
        engine.backend = SharedBackend(engine.backend, self.metrics)
        self._engine = engine
        self.loaded.set()

    def ready_engine(self) -> Engine:
        if self.draining.is_set():
            raise HTTPException(503, STOPPING, RETRY)
        if self._engine is None:
            raise HTTPException(503, "the models are loading; wait until /readyz answers 200", RETRY)
        return self._engine

    @contextlib.asynccontextmanager
    async def slot(self, kind: str) -> AsyncIterator[Slot]:
        self.ready_engine()
        if len(self.slots) >= self.limits.streams:
            raise HTTPException(
                429, f"all {self.limits.streams} streams are in use; try again when one has ended", RETRY
            )
        slot = Slot(self, kind)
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


async def _service(connection: HTTPConnection) -> Service:
    return connection.app.state.service


TheService = Annotated[Service, Depends(_service)]
