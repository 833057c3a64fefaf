"""Decides who may call, before any route sees the request."""

import secrets
from urllib.parse import urlsplit

from fastapi.requests import HTTPConnection
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tubelet.serving.server.replies import refusal
from tubelet.serving.server.service import Service
from tubelet.serving.server.settings import is_loopback

ASSETS = "/docs/assets"
PUBLIC = ("/healthz", "/readyz", "/docs", "/openapi.json")
TOKEN_PROTOCOL = "bearer."  # a browser's WebSocket can set no header but the list of subprotocols


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._settings, self._metrics = app, service.settings, service.metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            if scope["type"] != "lifespan":
                self._check(HTTPConnection(scope))
        except HTTPException as error:
            self._metrics.refusals.labels(error.status_code).inc()
            app = refusal(error)
        await app(scope, receive, send)

    def _check(self, request: HTTPConnection) -> None:
        settings, path = self._settings, request.scope["path"]
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Any site can point a name of its own at 127.0.0.1, and its pages are then of the same origin.
        if settings.token is None and not _is_own(host):
            raise HTTPException(403, "without a token, call this server as localhost or 127.0.0.1")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *settings.origins):
            raise HTTPException(403, "pages of other origins are refused; the operator can --allow-origin")
        if path in PUBLIC or path.startswith(f"{ASSETS}/"):
            return
        if origin is None and request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise HTTPException(403, "other sites may not embed or link to this address; open it directly")
        if settings.token is not None and not secrets.compare_digest(
            _token(request).encode(), settings.token.encode()
        ):
            raise HTTPException(
                401,
                "the token is missing or wrong; send the header Authorization: Bearer TOKEN",
                {"WWW-Authenticate": "Bearer"},
            )


def _is_own(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _token(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    offered = (name for name in request.scope.get("subprotocols", ()) if name.startswith(TOKEN_PROTOCOL))
    return next(offered, "").removeprefix(TOKEN_PROTOCOL)
