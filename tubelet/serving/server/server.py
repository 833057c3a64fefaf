"""The server's life: listen, load the models, serve, drain."""

import asyncio
import contextlib
import gc
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from types import FrameType

import numpy as np
import uvicorn

from tubelet.engine.engine import Engine
from tubelet.errors import TubeletError
from tubelet.serving.scratch import clear_abandoned
from tubelet.serving.server import heap, memory
from tubelet.serving.server.app import create_app
from tubelet.serving.server.cameras import Cameras
from tubelet.serving.server.service import Service
from tubelet.serving.server.settings import MEGABYTE, Settings
from tubelet.serving.server.socket_protocol import BoundedProtocol
from tubelet.serving.server.stalls import Stalls

LAST_WORDS = 3  # seconds after the drain in which clients are told that it is over
WARM_UP = ((1080, 1920, 3), (1920, 1080, 3))  # a detector's buffers depend on the shape of its input

logger = logging.getLogger(__name__)


class Server(uvicorn.Server):
    """It listens from its construction on, and answers /healthz while the models load."""

    def __init__(self, settings: Settings, open_engine: Callable[[], Engine]) -> None:
        self.service = Service(settings)
        self._open_engine = open_engine
        self.loader = threading.Thread(target=self._load, name="tubelet-load")
        self._failure: Exception | None = None
        self._signalled: float | None = None
        self._deadline = math.inf  # of the drain
        with contextlib.ExitStack() as stack:
            self._cameras = stack.enter_context(contextlib.closing(Cameras(self.service)))
            self._socket = stack.enter_context(_listen(settings.host, settings.port))
            stack.callback(gc.unfreeze)
            self._held = stack.pop_all()
        self._stalls = Stalls(create_app(self.service, self._cameras), settings.limits.idle_seconds)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.address = f"http://{host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._stalls,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws=BoundedProtocol,
            ws_max_size=settings.limits.frame_bytes,
            ws_ping_timeout=None,  # a pong may queue behind many frames; the idle limit finds the dead
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=LAST_WORDS,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        with self._held:
            self.run([self._socket])
        if self._failure:
            raise self._failure

    async def main_loop(self) -> None:
        logger.info("Listening on %s (documentation at /docs)", self.address)
        self._loop = asyncio.get_running_loop()
        self._cameras.restore()
        self.loader.start()
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        """Ten times a second. The server goes on answering while it drains, so that /readyz can say so."""
        stopping, service = await super().on_tick(counter), self.service
        self._stalls.cut(self.server_state.connections)
        if not stopping:
            return False
        if not service.draining.is_set():
            logger.info("Stopping; streams to finish: %d", len(service.slots))
            service.draining.set()
            self._deadline = time.monotonic() + service.limits.drain_seconds
        if not service.slots:
            self._end_drain()
        late = time.monotonic() - self._deadline
        service.overdue = service.overdue or late > 0
        if late > LAST_WORDS:
            for connection in list(self.server_state.connections):
                connection.transport.abort()
        return not (service.slots or self.server_state.tasks) or late > LAST_WORDS

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, it does not raise the signal again: a drained server exits with 0."""
        self._signalled = self._signalled or time.monotonic()
        self.should_exit = True
        if time.monotonic() - self._signalled > 1:  # not sooner: some launchers signal twice
            self._end_drain()

    def _end_drain(self) -> None:
        self._deadline = min(self._deadline, time.monotonic())

    def _load(self) -> None:
        budget = self.service.budget
        try:
            clear_abandoned()
            engine = self._open_engine()
            _warm_up(engine)
            heap.map_large_blocks()
            heap.trim()
            gc.freeze()  # so that collecting after each stream takes no time
            budget.engine = memory.resident_bytes() + memory.SPARE
            if budget.for_streams <= 0:
                raise TubeletError(
                    f"the engine alone needs {budget.engine // MEGABYTE:,} MB of memory, and the budget is "
                    f"{budget.total // MEGABYTE:,}; raise --max-memory-mb, or choose a smaller detector"
                )
        except Exception as error:
            self._failure, self.should_exit = error, True
        else:
            with contextlib.suppress(RuntimeError):  # the server has stopped meanwhile
                self._loop.call_soon_threadsafe(self._open, engine)

    def _open(self, engine: Engine) -> None:
        self.service.adopt(engine)
        backend, free = engine.backend, self.service.budget.for_streams // MEGABYTE
        logger.info("Ready (%s, %s), with %d MB for streams", backend.name, backend.precision, free)


def _warm_up(engine: Engine) -> None:
    """Load every program and run the detector, so that their memory is there to be measured."""
    with contextlib.suppress(TubeletError):  # a bundle may have no live mode
        engine.stream(mode="live")
    with engine.stream(mode="clip") as stream:
        for shape in WARM_UP:
            stream.push(np.zeros(shape, np.uint8))
            stream.flush()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise TubeletError(
            f"cannot listen on {host}:{port} ({why}); choose another --host or --port"
        ) from None
    # Connections inherit it. asyncio sets it only on its own sockets, and small answers would wait.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
