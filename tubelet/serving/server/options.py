"""The options of `tubelet track` that a client may set. The engine checks their values."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from tubelet.engine.options import Mode


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    mode: Mode | None = Field(
        None, description="clip (the default for uploads) looks ahead; live uses only the past"
    )
    every: int | Literal["auto"] = Field("auto", description="Run the detector on frames 0, N, 2N...")
    budget: float | None = Field(None, description="The share of frames that auto gives the detector")
    classes: list[str] | None = Field(None, description="Report only these labels, such as person,car")
    min_score: float | None = Field(None, description="The detector score needed to start a track")
    roi: list[float] | None = Field(None, description="Look only at X0,Y0,X1,Y1")

    @field_validator("classes", "roi", mode="before")
    @classmethod
    def _split_at_commas(cls, given: Any) -> Any:
        if given is None:
            return None
        return [
            part for item in (given if isinstance(given, list) else [given]) for part in str(item).split(",")
        ]

    def keywords(self, default_mode: Mode) -> dict[str, Any]:
        """For `tubelet.track` and `Engine.stream`."""
        return {**self.model_dump(include=set(Options.model_fields)), "mode": self.mode or default_mode}
