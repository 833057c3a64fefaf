"""The forms of an answer: a stream of JSON lines, and an error."""

import io
import json
import logging

from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.writers import JsonLinesWriter

logger = logging.getLogger(__name__)


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


class Problem(BaseModel):
    """One line that names the cause and the way out."""

    error: str


class _Line(JsonLinesWriter):
    def __init__(self, frame: Frame) -> None:
        self._file = text = io.StringIO()  # type: ignore[assignment]
        self.write(frame)
        self.text = text.getvalue().rstrip("\n")


def json_line(frame: Frame) -> str:
    """As in a .jsonl file, less the line's end."""
    return _Line(frame).text


def explain(error: Exception) -> str:
    """What a client may be told. A bug goes to the log alone."""
    if isinstance(error, HTTPException):
        return error.detail
    if isinstance(error, TubeletError):
        return str(error)
    logger.error("a stream failed", exc_info=error)
    return "the server failed on this stream; its log says why"


def problem(message: str) -> str:
    return json.dumps({"error": message}, separators=(",", ":"))


def refusal(error: HTTPException) -> Response:
    """It also serves to refuse a WebSocket's handshake."""
    return Response(problem(error.detail), error.status_code, error.headers, "application/json")
