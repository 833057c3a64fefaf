"""The forms of an answer: a stream of JSON lines, and an error."""

import json
import logging
from typing import Any

from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from tubelet.errors import TubeletError

RETRY = {"Retry-After": "1"}

logger = logging.getLogger(__name__)


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


class Problem(BaseModel):
    """One line that names the cause and the way out."""

    error: str


def explain(error: Exception) -> str:
    """What a client may be told. A bug goes to the log alone."""
    if isinstance(error, HTTPException):
        return error.detail
    if isinstance(error, TubeletError):
        return str(error)
    logger.error("a stream failed", exc_info=error)
    return "the server failed on this stream; its log says why"


def line(record: dict[str, Any]) -> str:
    return json.dumps(record, separators=(",", ":")) + "\n"


def problem(message: str) -> str:
    return line({"error": message})


def refusal(error: HTTPException) -> Response:
    """It also serves to refuse a WebSocket's handshake."""
    return Response(problem(error.detail), error.status_code, error.headers, "application/json")
