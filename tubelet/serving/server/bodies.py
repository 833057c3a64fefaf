"""Holds the bodies of requests to a size and a pace."""

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tubelet.serving.server.settings import Limits

UPLOADS = "/v1/track"
SMALL_BODY = 16_000  # bytes, on any other path
PROGRESS = 64_000  # bytes that must come within the idle time, or a trickle could hold a stream for ever


class BodyLimits:
    """Errors are raised where a route reads the body, so a client that expects 100-continue sends none."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        most = self._limits.upload_bytes if scope["path"] == UPLOADS else SMALL_BODY
        idle, declared = self._limits.idle_seconds, int(Headers(scope=scope).get("content-length", 0))
        received, waited, more = 0, 0.0, True

        def check(size: int) -> None:
            if size > most:
                raise HTTPException(413, f"the body is over the limit of {most:,} bytes; send a smaller one")

        async def limited() -> Message:
            nonlocal received, waited, more
            if not more:  # a streaming response is listening for the client to leave
                return await receive()
            check(declared)
            began = anyio.current_time()
            try:
                with anyio.fail_after(idle - waited):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(
                    408, f"under {PROGRESS:,} bytes came in {idle:g} s; send the body without pauses"
                ) from None
            before, received = received, received + len(message.get("body", b""))
            check(received)
            waited = 0 if received // PROGRESS > before // PROGRESS else waited + anyio.current_time() - began
            more = message.get("more_body", False)
            return message

        await self._app(scope, limited, send)
