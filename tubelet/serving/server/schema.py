"""The lines of an answer, for the OpenAPI description."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from tubelet.serving.counting import Counts
from tubelet.serving.server.replies import JsonLines, Problem

Seconds = dict[str, dict[str, float]]
COUNTS = "So far, by line or zone, event and label"
SECONDS = "Spent inside, by zone and label, over the visits that have ended"


class TrackedObject(BaseModel):
    id: int = Field(description="Of its track, counted from 1")
    label: str
    score: float
    box: tuple[float, float, float, float] = Field(description="X0, Y0, X1, Y1, in pixels")
    detected: bool = Field(description="Found by the detector on this frame, rather than propagated")
    class_id: int = Field(description="The label's place among the detector's")


class Event(BaseModel):
    """A crossing, or an end of a visit. It is sent once it is sure, which may be some frames later."""

    frame: int
    time: float
    wall_time: datetime | None = Field(None, description="Cameras only")
    name: str = Field(description="Of the line or zone")
    event: Literal["left", "right", "up", "down", "enter", "exit"]
    id: int
    label: str
    seconds: float | None = Field(description="On an exit, the time spent inside")


class FrameResult(BaseModel):
    """One frame. Where it settles an event, it also has `events`, `counts` and `seconds`."""

    frame: int = Field(description="Counted from 0")
    time: float = Field(description="Seconds from the first frame")
    keyframe: bool
    wall_time: datetime | None = Field(None, description="Cameras only")
    dropped: int = Field(0, description="Cameras only: frames left out just before this one")
    gap: float = Field(0, description="Cameras only: seconds of silence just before this frame")
    objects: list[TrackedObject]
    size: tuple[int, int] = Field(description="The picture's width and height")
    ended: list[int] = Field([], description="The ids of the tracks that no later frame will show")
    events: list[Event] = []
    counts: Counts = Field({}, description=COUNTS)
    seconds: Seconds = Field({}, description=SECONDS)


class Totals(BaseModel):
    """Follows the last frame of a stream that has a line or a zone."""

    events: list[Event] = Field(description="Of the tracks that were still going")
    counts: Counts = Field(description=COUNTS)
    seconds: Seconds = Field(description=SECONDS)


class Loss(BaseModel):
    results: int = 0
    events: int = Field(default=0, description="In those results. The counts include them.")
    first_frame: int
    last_frame: int


class Lost(BaseModel):
    """Stands in the place of the results that a subscriber was too slow for."""

    lost: Loss


def lines_of(*kinds: type[BaseModel]) -> dict[str, Any]:
    """A route's keywords, for an answer whose lines are results or of these further kinds."""
    line: Any = FrameResult | Totals | Problem
    for kind in kinds:
        line |= kind
    answer = {
        "description": "JSON lines. The schema is that of each line.",
        "model": line,
        "content": {JsonLines.media_type: {"schema": {"type": "object"}}},
    }
    return {"response_class": JsonLines, "responses": {200: answer}}
