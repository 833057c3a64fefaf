"""POST /v1/track: a video in, its frames' results out."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from tubelet.api import Run
from tubelet.errors import TubeletError
from tubelet.serving.scratch import scratch_folder
from tubelet.serving.server.bodies import UPLOADS
from tubelet.serving.server.options import Options
from tubelet.serving.server.replies import JsonLines, explain, problem
from tubelet.serving.server.schema import lines_of
from tubelet.serving.server.service import STOPPING, Service, Slot, TheService
from tubelet.serving.server.sources import open_upload

BODY = {"required": True, "content": {"video/*": {"schema": {"type": "string", "format": "binary"}}}}

router = APIRouter()


async def _slot(service: TheService) -> AsyncIterator[Slot]:
    async with service.slot("upload") as slot:  # outlives the response, also one that is never begun
        yield slot


@router.post(UPLOADS, openapi_extra={"requestBody": BODY}, **lines_of())
async def track_video(
    request: Request,
    options: Annotated[Options, Query()],
    service: TheService,
    slot: Annotated[Slot, Depends(_slot)],
) -> JsonLines:
    """The body is a video file. The answer has a JSON line for each frame, as `tubelet track` writes them.

    With a line or a zone, the totals follow.
    If the video is damaged or the work is cut short, the last line is `{"error": "..."}`.
    """
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(
            415, "the body is a form; send the video itself, as `curl --data-binary @FILE` does"
        )
    await slot.call(slot.configure, options, "clip")  # a bad option is told before the upload
    path = await _receive(request, service, slot)
    try:
        run = await slot.call(lambda: slot.track(open_upload(path, slot)))
    except TubeletError as error:
        raise HTTPException(400, _without(path, error)) from None
    return JsonLines(_results(run, path, service, slot))


async def _receive(request: Request, service: Service, slot: Slot) -> Path:
    """On disk, since an MP4's index may come last. With no suffix it can only be read as a video file."""
    try:
        path = slot.cleanup.enter_context(scratch_folder()) / "upload"
        with path.open("wb") as file:
            async for chunk in request.stream():
                if service.overdue:
                    raise HTTPException(503, STOPPING)
                await slot.call(file.write, chunk)
    except OSError as error:
        raise HTTPException(507, f"the upload cannot be stored ({error.strerror}); try again later") from None
    return path


async def _results(run: Run, path: Path, service: Service, slot: Slot) -> AsyncIterator[str]:
    results, failure = map(slot.results.of, run), []
    try:
        while result := await slot.call(next, results, None):
            yield result.text
            if service.overdue:
                raise TubeletError(STOPPING)
    except Exception as error:
        failure = [problem(_without(path, error))]
    for text in slot.results.ending() + failure:
        yield text
    await service.release(slot)


def _without(path: Path, error: Exception) -> str:
    return explain(error).replace(str(path), "the upload")
