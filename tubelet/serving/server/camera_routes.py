"""/v1/cameras: attach, list and detach cameras, and subscribe to their results."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from pydantic import BaseModel, Field

from tubelet.serving.server.cameras import Camera, Cameras, Subscription
from tubelet.serving.server.options import Options
from tubelet.serving.server.replies import JsonLines

router = APIRouter(prefix="/v1/cameras")


class Attachment(Options):
    url: str = Field(description="rtsp://[USER:PASSWORD@]HOST[:PORT]/PATH, on a host that is allowed")


class Description(BaseModel):
    name: str
    source: str = Field(description="The scheme and the host alone")
    width: int
    height: int
    options: dict[str, Any]
    frames: int
    dropped: int = Field(description="Frames left out because the machine could not keep up")
    gaps: int = Field(description="Times that the camera fell silent and came back")
    subscribers: int


async def _cameras(request: Request) -> Cameras:
    return request.app.state.cameras


Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
TheCameras = Annotated[Cameras, Depends(_cameras)]


async def _subscription(name: Name, cameras: TheCameras) -> AsyncIterator[Subscription]:
    with cameras[name].subscribe() as subscription:  # held until the response has been sent
        yield subscription


@router.get("")
async def list_cameras(cameras: TheCameras) -> list[Description]:
    return [_describe(camera) for camera in cameras]


@router.put("/{name}", status_code=201)
async def attach_camera(name: Name, attachment: Attachment, cameras: TheCameras) -> Description:
    """Answers once the first frame has come. From then on a lost connection is made again by itself."""
    return _describe(await cameras.attach(name, attachment.url, attachment.keywords("live")))


@router.delete("/{name}", status_code=204)
async def detach_camera(name: Name, cameras: TheCameras) -> None:
    await cameras.detach(name)


@router.get("/{name}/results", response_class=JsonLines)
async def read_results(subscription: Annotated[Subscription, Depends(_subscription)]) -> JsonLines:
    """A JSON line for each frame from now on, until the camera is detached."""

    async def lines() -> AsyncIterator[str]:
        while (line := await subscription.get()) is not None:
            yield line

    return JsonLines(lines())


def _describe(camera: Camera) -> Description:
    assert camera.run is not None
    source = camera.run.source
    return Description(
        name=camera.name,
        source=source.name,
        options=camera.keywords,
        frames=camera.frames,
        subscribers=len(camera.subscriptions),
        **{name: getattr(source, name) for name in ("width", "height", "dropped", "gaps")},
    )
