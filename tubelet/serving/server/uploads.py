"""POST /v1/track: a video in, its frames' results out."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from tubelet.api import Run, track
from tubelet.errors import TubeletError
from tubelet.media.reader import open_source
from tubelet.media.writers import json_line
from tubelet.serving.server.bodies import UPLOADS
from tubelet.serving.server.options import Options
from tubelet.serving.server.replies import JsonLines, explain, problem
from tubelet.serving.server.service import STOPPING, Service, Slot, TheService

BODY = {"required": True, "content": {"video/*": {"schema": {"type": "string", "format": "binary"}}}}

router = APIRouter()


async def _slot(service: TheService) -> AsyncIterator[Slot]:
    async with service.slot("upload") as slot:  # outlives the response, also one that is never begun
        yield slot


@router.post(UPLOADS, response_class=JsonLines, openapi_extra={"requestBody": BODY})
async def track_video(
    request: Request,
    options: Annotated[Options, Query()],
    service: TheService,
    slot: Annotated[Slot, Depends(_slot)],
) -> JsonLines:
    """The body is a video file. The answer has a JSON line for each frame, as `tubelet track` writes them.

    If the video is damaged or the work is cut short, the last line is `{"error": "..."}`.
    """
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(
            415, "the body is a form; send the video itself, as `curl --data-binary @FILE` does"
        )
    keywords = options.keywords("clip")
    await slot.call(lambda: slot.engine.stream(**keywords))  # a bad option is told before the upload
    path = await _receive(request, service, slot)

    def start() -> Run:
        source = open_source(path)
        service.check_frame(source.width, source.height)
        return slot.cleanup.enter_context(contextlib.closing(track(source, engine=slot.engine, **keywords)))

    try:
        run = await slot.call(start)
    except TubeletError as error:
        raise HTTPException(400, _without(path, error)) from None
    return JsonLines(_results(run, path, service, slot))


async def _receive(request: Request, service: Service, slot: Slot) -> Path:
    """On disk, since an MP4's index may come last. With no suffix it can only be read as a video file."""
    try:
        path = Path(slot.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tubelet-")), "upload")
        with path.open("wb") as file:
            async for chunk in request.stream():
                if service.overdue:
                    raise HTTPException(503, STOPPING)
                await slot.call(file.write, chunk)
    except OSError as error:
        raise HTTPException(507, f"the upload cannot be stored ({error.strerror}); try again later") from None
    return path


async def _results(run: Run, path: Path, service: Service, slot: Slot) -> AsyncIterator[str]:
    try:
        while (frame := await slot.call(next, run, None)) is not None:
            if service.overdue:
                raise TubeletError(STOPPING)
            service.metrics.count("upload", frame)
            yield json_line(frame)
    except Exception as error:
        yield problem(_without(path, error))
    await service.release(slot)


def _without(path: Path, error: Exception) -> str:
    return explain(error).replace(str(path), "the upload")
