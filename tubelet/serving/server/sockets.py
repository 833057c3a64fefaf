"""The WebSocket /v1/stream: encoded frames in, their results out."""

import asyncio
import contextlib
import io
import json
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, WebSocket, WebSocketDisconnect, status
from PIL import Image
from pydantic import Field
from starlette.types import Message

from tubelet.engine.stream import ASSUMED_RATE, Stream
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media import images
from tubelet.serving.server.options import Options
from tubelet.serving.server.replies import explain, problem
from tubelet.serving.server.service import STOPPING, Service, Slot, TheService

SUBPROTOCOL = "tubelet"
CLOSE_CODES = {
    408: status.WS_1008_POLICY_VIOLATION,
    413: status.WS_1009_MESSAGE_TOO_BIG,
    429: status.WS_1013_TRY_AGAIN_LATER,
    503: status.WS_1012_SERVICE_RESTART,
}
LONGEST_TEXT = 200
NOT_A_FRAME = f"the message is not a whole image; send each frame as one of {', '.join(images.FORMATS)}"

router = APIRouter()


class SocketOptions(Options):
    fps: float = Field(ASSUMED_RATE, ge=0.001, le=10_000)


@router.websocket("/v1/stream")
async def stream_frames(
    socket: WebSocket, options: Annotated[SocketOptions, Query()], service: TheService
) -> None:
    with contextlib.suppress(WebSocketDisconnect):
        async with service.slot("websocket") as slot:
            stream = await slot.call(slot.configure, options, "live")
            slot.cleanup.enter_context(stream)
            await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
            code = await _Session(socket, service, slot, stream, options.fps).run()
        await socket.close(code)


class _Session:
    """One message at a time, so a client that sends too fast is held back by its own connection."""

    def __init__(self, socket: WebSocket, service: Service, slot: Slot, stream: Stream, fps: float) -> None:
        self._socket, self._service, self._slot, self._stream, self._fps = socket, service, slot, stream, fps
        self._size: tuple[int, int] | None = None
        self._origin, self._count = 0.0, 0  # the last time given, and the frames since

    async def run(self) -> int:
        """Returns the code to close with. Every frame that was taken has been answered by then."""
        try:
            try:
                await self._converse()
            except (HTTPException, TubeletError):
                await self._finish()
                raise
            await self._finish()
        except WebSocketDisconnect:
            raise
        except Exception as error:
            await self._socket.send_text(problem(explain(error)))
            if isinstance(error, HTTPException):
                return CLOSE_CODES[error.status_code]
            if isinstance(error, TubeletError):
                return status.WS_1007_INVALID_FRAME_PAYLOAD_DATA
            return status.WS_1011_INTERNAL_ERROR
        return status.WS_1000_NORMAL_CLOSURE

    async def _converse(self) -> None:
        loop, idle = asyncio.get_running_loop(), self._service.limits.idle_seconds
        deadline = loop.time() + idle
        while True:
            message = await self._receive(deadline - loop.time())
            if message.get("bytes") is not None:
                await self._answer(self._push, message.pop("bytes"))
                deadline = loop.time() + idle
            elif (time := _time_in(message["text"])) is None:
                return
            else:
                self._origin, self._count = time, 0

    async def _receive(self, seconds: float) -> Message:
        service = self._service
        receiving = asyncio.ensure_future(self._socket.receive())
        waits = (receiving, asyncio.ensure_future(service.draining.wait()))
        try:
            done, _ = await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if receiving in done and receiving.result()["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        if service.draining.is_set():
            raise HTTPException(503, STOPPING)
        if not done or seconds <= 0:
            raise HTTPException(408, f"no frame came for {service.limits.idle_seconds:g} s; connect again")
        return receiving.result()

    def _push(self, encoded: bytes) -> list[Frame]:
        with self._service.metrics.stages.labels("decode").time():
            image = self._decode(encoded)
        if self._size is None:
            self._slot.results.check_size(*image.size)
            self._size = image.size
        if image.size != self._size:
            raise TubeletError(
                "a frame of {}x{} follows frames of {}x{}; open a new stream".format(*image.size, *self._size)
            )
        pixels = np.asarray(image)  # read-only, so clip mode need not copy it
        frames = self._stream.push(pixels, time=self._origin + self._count / self._fps)
        self._count += 1
        return frames

    def _decode(self, encoded: bytes) -> Image.Image:
        try:
            with Image.open(io.BytesIO(encoded), formats=images.FORMATS) as header:
                self._slot.admit_frames(*header.size, 3)
        except Image.DecompressionBombError:
            raise HTTPException(413, "the frame has far too many pixels; scale it down") from None
        except (OSError, SyntaxError, ValueError):
            raise TubeletError(NOT_A_FRAME) from None
        image = images.read_image(io.BytesIO(encoded))
        if image is None:
            raise TubeletError(NOT_A_FRAME)
        return image

    async def _answer(self, frames: Callable[..., list[Frame]], *arguments: Any) -> None:
        slot = self._slot
        for result in await slot.call(lambda: list(map(slot.results.of, frames(*arguments)))):
            await self._socket.send_text(result.text)

    async def _finish(self) -> None:
        await self._answer(self._stream.flush)
        for text in self._slot.results.ending():
            await self._socket.send_text(text)


def _time_in(text: str) -> float | None:
    """The time that a text message gives the next frame, or None if it ends the stream."""
    with contextlib.suppress(ValueError):
        match json.loads(text) if len(text) <= LONGEST_TEXT else None:
            case {"end": True}:
                return None
            case {"time": int(time) | float(time)} if abs(time) < 1e12:
                return time
    raise TubeletError('a text message must be {"time": SECONDS} or {"end": true}; send frames as binary')
