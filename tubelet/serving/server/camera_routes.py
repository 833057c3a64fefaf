"""/v1/cameras: attach, list and detach cameras, and subscribe to their results."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from pydantic import BaseModel, Field

from tubelet.media.addresses import network
from tubelet.media.source import DEFAULT_TIMEOUT
from tubelet.serving.counting import Counts
from tubelet.serving.server.cameras import Camera, Cameras
from tubelet.serving.server.options import CAMERA_NAME, Attachment
from tubelet.serving.server.replies import JsonLines
from tubelet.serving.server.schema import COUNTS, SECONDS, Lost, Seconds, lines_of
from tubelet.serving.server.subscriptions import Subscription

router = APIRouter(prefix="/v1/cameras")


class Description(BaseModel):
    name: str
    source: str = Field(description="The scheme and the host alone")
    options: dict[str, Any]
    subscribers: int
    error: str | None = Field(description="Why it is not tracked at present. It is tried again by itself.")
    since: datetime | None = Field(description="When tracking began. The figures below are from then on.")
    width: int = 0
    height: int = 0
    frames: int
    dropped: int = Field(0, description="Frames left out because the machine could not keep up")
    gaps: int = Field(0, description="Times that the camera fell silent and came back")
    counts: Counts = Field({}, description=COUNTS)
    seconds: Seconds = Field({}, description=SECONDS)


async def _cameras(request: Request) -> Cameras:
    return request.app.state.cameras


Name = Annotated[str, Path(pattern=CAMERA_NAME)]
TheCameras = Annotated[Cameras, Depends(_cameras)]


async def _subscription(name: Name, cameras: TheCameras) -> AsyncIterator[Subscription]:
    with cameras[name].subscribe() as subscription:  # held until the response has been sent
        yield subscription


@router.get("")
async def list_cameras(cameras: TheCameras) -> list[Description]:
    return [_describe(camera) for camera in cameras]


@router.put("/{name}", status_code=201)
async def attach_camera(name: Name, attachment: Attachment, cameras: TheCameras) -> Description:
    """Answers once the first frame has come. From then on it is kept connected, also after a restart.

    Attaching the same camera with the same options again changes nothing.
    """
    return _describe(await cameras.attach(name, attachment))


@router.delete("/{name}", status_code=204)
async def detach_camera(name: Name, cameras: TheCameras) -> None:
    await cameras.detach(name)


@router.get("/{name}/results", **lines_of(Lost))
async def read_results(subscription: Annotated[Subscription, Depends(_subscription)]) -> JsonLines:
    """A JSON line for each frame from now on, until the camera is detached."""
    return JsonLines(subscription.lines())


def _describe(camera: Camera) -> Description:
    attachment = camera.attachment
    figures = ("width", "height", "dropped", "gaps")
    return Description(
        source=network(attachment.url, DEFAULT_TIMEOUT).name,
        options=attachment.model_dump(exclude={"url"}) | attachment.keywords("live"),
        subscribers=len(camera.subscriptions),
        **{name: getattr(camera, name) for name in ("name", "error", "since", "frames")},
        **({name: getattr(camera.run.source, name) for name in figures} if camera.run else {}),
        **(camera.results.totals if camera.results else {}),
    )
