"""The options of `tubelet track` that a client may set. The engine and the counter check their values."""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from tubelet.analytics.counting import Counter
from tubelet.analytics.parsing import open_counter
from tubelet.analytics.points import POINTS
from tubelet.engine.engine import Engine
from tubelet.engine.options import Mode

STREAM = inspect.signature(Engine.stream).parameters
MOST_SHAPES = 64  # of each kind
CAMERA_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

CameraName = Annotated[str, StringConstraints(pattern=CAMERA_NAME)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    mode: Mode | None = Field(
        None, description="clip (the default for uploads) looks ahead; live uses only the past"
    )
    every: int | Literal["auto"] = Field("auto", description="Run the detector on frames 0, N, 2N...")
    budget: float | None = Field(None, description="A cap on the share of frames that auto detects on")
    effort: float | None = Field(None, description="From 0.25 (faster) to 4 (more accurate); 1 by default")
    classes: list[str] | None = Field(None, description="Report only these labels, such as person,car")
    min_score: float | None = Field(None, description="The detector score needed to start a track")
    max_age: float | None = Field(
        None, description="Seconds for which a lost object keeps its id; 3 by default"
    )
    min_length: float | None = Field(None, description="Leave out objects detected for fewer seconds")
    roi: list[float] | None = Field(None, description="Look only at X0,Y0,X1,Y1")
    ignore: list[list[float]] | None = Field(
        None, description="Drop detections whose centres lie in the polygon X0,Y0,X1,Y1,X2,Y2..."
    )
    line: list[str] = Field([], max_length=MOST_SHAPES, description="Count crossings of [NAME=]X0,Y0,X1,Y1")
    zone: list[str] = Field(
        [], max_length=MOST_SHAPES, description="Count visits to the polygon [NAME=]X0,Y0,X1,Y1,X2,Y2..."
    )
    point: str = Field("bottom", description=f"The point of a box that is counted: {', '.join(POINTS)}")

    @field_validator("classes", "roi", mode="before")
    @classmethod
    def _split_at_commas(cls, given: Any) -> Any:
        return None if given is None else list(_parts(given))

    @field_validator("ignore", mode="before")
    @classmethod
    def _split_each_at_commas(cls, given: Any) -> Any:
        return [list(_parts(each)) for each in given] if isinstance(given, list) else given

    def keywords(self, default_mode: Mode) -> dict[str, Any]:
        """For `tubelet.track` and `Engine.stream`."""
        return {**self.model_dump(include=set(STREAM)), "mode": self.mode or default_mode}

    def counter(self) -> Counter:
        return open_counter(self.line, self.zone, self.point)


class Attachment(Options):
    url: str = Field(repr=False, description="rtsp://[USER:PASSWORD@]HOST[:PORT]/PATH, on an allowed host")


def _parts(given: Any) -> Iterator[str]:
    """Of "1,2,3,4", [1, 2, 3, 4] or [[1, 2], [3, 4]]."""
    for item in given if isinstance(given, list) else [given]:
        yield from map(str, item) if isinstance(item, list) else str(item).split(",")
