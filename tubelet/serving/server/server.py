"""The server's life: listen, load the models, serve, drain."""

import contextlib
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from types import FrameType

import uvicorn
import websockets  # noqa: F401 (uvicorn would start without it, and refuse every WebSocket)

from tubelet.engine.engine import Engine
from tubelet.errors import TubeletError
from tubelet.serving.server.app import create_app
from tubelet.serving.server.service import Service
from tubelet.serving.server.settings import Settings
from tubelet.serving.server.stalls import Stalls

LAST_WORDS = 3  # seconds after the drain in which clients are told that it is over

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
        self._stalls = Stalls(create_app(self.service), settings.limits.idle_seconds)
        self._socket = _listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.address = f"http://{host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._stalls,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws_max_size=settings.limits.frame_bytes,
            ws_ping_timeout=None,  # a pong may queue behind many frames; the idle limit finds the dead
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=LAST_WORDS,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        with self._socket:
            self.run([self._socket])
        if self._failure:
            raise self._failure

    async def main_loop(self) -> None:
        logger.info("Listening on %s (documentation at /docs)", self.address)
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
        try:
            engine = self._open_engine()
            engine.stream(mode="clip")
            with contextlib.suppress(TubeletError):  # a bundle may have no live mode
                engine.stream(mode="live")
        except Exception as error:
            self._failure, self.should_exit = error, True
        else:
            self.service.adopt(engine)
            logger.info("Ready (%s, %s)", engine.backend.name, engine.backend.precision)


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
