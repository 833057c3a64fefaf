"""uvicorn's WebSocket protocol, with a bound on the buffers that it lets a client grow."""

import asyncio
import contextlib
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

UNREAD = 1_000_000  # bytes. Results wait for the client to read, so only pongs can pile up this far.
FRAGMENTS = 32_768  # of one message, whose limit counts bytes alone


class BoundedProtocol(WebSocketsSansIOProtocol):
    _fragments = 0
    _over = False

    def on_task_complete(self, task: asyncio.Task[None]) -> None:
        """The stream's memory is no longer reserved, so drop what the client has sent and still sends."""
        super().on_task_complete(task)
        self._over, self.queue, self.frames = True, asyncio.Queue(), []
        self.conn.reader.buffer.clear()
        if not self.transport.is_closing():
            with contextlib.suppress(OSError):
                self.transport.write_eof()  # not `close`, whose reset could overtake the last messages

    def data_received(self, data: bytes) -> None:
        if not self._over:
            super().data_received(data)

    def handle_ping(self) -> None:
        if self.transport.get_write_buffer_size() > UNREAD:
            self.transport.abort()
        if not self.transport.is_closing():
            super().handle_ping()

    def handle_cont(self, event: Any) -> None:
        self._fragments = 0 if event.fin else self._fragments + 1
        if self._fragments > FRAGMENTS:
            self.transport.abort()
        if not self.transport.is_closing():
            super().handle_cont(event)
