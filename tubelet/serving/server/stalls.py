"""Cuts the connections on which the server has waited too long for the client.

uvicorn has no limit for a client that never finishes its headers, or that stops reading.
"""

import time
from collections.abc import Iterable
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

Client = tuple[str, int]


class Stalls:
    def __init__(self, app: ASGIApp, seconds: float) -> None:
        self._app, self._seconds = app, seconds
        self._since: dict[Client, float | None] = {}  # None while the next move is the application's
        self._latest: dict[Client, Scope] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client = scope.get("client")
        if client is None:
            return await self._app(scope, receive, send)

        async def timed(message: Message) -> None:
            self._since[client] = time.monotonic()
            try:
                await send(message)
            finally:
                self._since[client] = None

        self._since[client], self._latest[client] = None, scope
        try:
            await self._app(scope, receive, timed)
        finally:
            if self._latest.get(client) is scope:  # the connection's next request may have begun
                del self._latest[client]
                self._since[client] = time.monotonic()

    def cut(self, connections: Iterable[Any]) -> None:
        """connections: uvicorn's, all of them. The application then sees a client that has left."""
        now, transports = time.monotonic(), {each.client: each.transport for each in connections}
        self._since = {client: self._since.get(client, now) for client in transports}
        for client, since in self._since.items():
            if since is not None and now - since > self._seconds:
                transports[client].abort()
