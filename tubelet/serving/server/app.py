"""Puts the routes, the guards and the error handling together."""

from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tubelet.errors import TubeletError
from tubelet.serving.server import camera_routes, sockets, uploads
from tubelet.serving.server.bodies import BodyLimits
from tubelet.serving.server.cameras import Cameras
from tubelet.serving.server.guard import ASSETS, Guard
from tubelet.serving.server.replies import Problem, refusal
from tubelet.serving.server.service import Service, TheService

ABOUT = """Find and follow objects in video.

OpenAPI cannot describe the WebSocket `/v1/stream`. It takes the options of `/v1/track` and `fps`. Send each
frame as a binary message (JPEG, PNG...) and get a FrameResult for each. `{"time": SECONDS}` gives the next
frame's time, and `{"end": true}` ends the stream. Totals and a Problem may follow, as for an upload.
"""
CLIENT_ERRORS = (
    HTTPException,
    TubeletError,
    ClientDisconnect,
    RequestValidationError,
    WebSocketRequestValidationError,
)
REFUSED = {"content": {"application/json": {"schema": Problem.model_json_schema()}}}

probes, monitoring = APIRouter(), APIRouter()


@probes.get("/healthz")
async def health() -> dict[str, str]:
    """200 while the process answers."""
    return {"status": "alive"}


@probes.get("/readyz", responses={503: REFUSED})
async def readiness(service: TheService) -> dict[str, str]:
    """200 once the models are loaded; 503 before that, and while the server drains."""
    backend = service.ready_engine().backend
    return {"status": "ready", "backend": backend.name, "precision": backend.precision}


@monitoring.get("/metrics", response_class=Response)
async def metrics(service: TheService) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


def create_app(service: Service, cameras: Cameras) -> FastAPI:
    app = FastAPIOffline(
        title="Tubelet",
        version=version("tubelet"),
        description=ABOUT,
        redoc_url=None,  # its page loads a logo from its makers' site
        static_url=ASSETS,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry=dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False),
        exception_handlers=dict.fromkeys(CLIENT_ERRORS, _refuse),
    )
    app.state.service, app.state.cameras = service, cameras
    # `Guard` checks the token. This only gives the documentation's page a field for it.
    token = [Depends(HTTPBearer(auto_error=False))] if service.settings.token else []
    for router in (uploads.router, camera_routes.router, monitoring):
        app.include_router(router, dependencies=token, responses={"4XX": REFUSED})
    app.include_router(sockets.router)
    app.include_router(probes)
    app.add_middleware(BodyLimits, service.limits)
    app.add_middleware(Guard, service)
    if origins := service.settings.origins:  # outermost: a preflight carries no token
        app.add_middleware(CORSMiddleware, origins, allow_methods=["*"], allow_headers=["Authorization"])
    return app


async def _refuse(connection: HTTPConnection, error: Exception) -> Response:
    if isinstance(error, RequestValidationError | WebSocketRequestValidationError):
        # Not the value: a camera's address may hold a password.
        place = error.errors()[0]["loc"][:2]
        reasons = [each["msg"] for each in error.errors() if each["loc"][:2] == place]
        if place == ("body",):
            reasons = ["send a JSON object, with Content-Type: application/json"]
        error = HTTPException(400, f"{' '.join(map(str, place))}: {', or '.join(reasons)}; see /docs")
    elif not isinstance(error, HTTPException):
        error = HTTPException(400, str(error))
    if connection.scope["path"] != "/readyz":
        connection.app.state.service.metrics.refusals.labels(error.status_code).inc()
    return refusal(error)
