"""uvicorn's WebSocket protocol, with a bound on the two buffers that it lets a client grow."""

from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

UNREAD = 1_000_000  # bytes. Results wait for the client to read, so only pongs can pile up this far.
FRAGMENTS = 32_768  # of one message, whose limit counts bytes alone


class BoundedProtocol(WebSocketsSansIOProtocol):
    _fragments = 0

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
