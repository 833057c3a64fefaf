"""The options of `tubelet track` that a client may set. The engine checks their values."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    mode: Literal["clip", "live"] | None = Field(
        None, description="clip (the default for uploads) looks ahead; live uses only the past"
    )
    every: int | Literal["auto"] = Field("auto", description="Run the detector on frames 0, N, 2N...")
    classes: list[str] | None = Field(None, description="Report only these labels, such as person,car")
    min_score: float | None = Field(None, description="The detector score needed to start a track")

    def keywords(self, default_mode: str) -> dict[str, Any]:
        """For `tubelet.track` and `Engine.stream`."""
        classes = self.classes and [name for names in self.classes for name in names.split(",")]
        return {
            "mode": self.mode or default_mode,
            "every": self.every,
            "classes": classes,
            "min_score": self.min_score,
        }
