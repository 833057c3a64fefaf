"""What a stream asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal

BackendName = Literal["auto", "cpu", "cuda", "tensorrt", "torch"]
Precision = Literal["auto", "fp32", "fp16", "int8"]


class Backend(ABC):
    """Runs a bundle's programs. Threads may share it. A stage is loaded when first needed."""

    name: str
    precision: str
    row_step: int  # tables are cut to a multiple of this many rows

    @abstractmethod
    def load(self, program: str) -> None:
        """Fetch and load what `program` needs, so that a failure comes before any long work."""

    def look(self, program: str, frame: Mapping[str, Any]) -> dict[str, Any] | None:
        """Do the part of `program` that needs only the frame, if doing that ahead on another thread pays.

        frame: its "image", or its "pixels".
        A request for that program and frame may then hold what is returned, as "look".
        """
        return None

    @abstractmethod
    def run(self, program: str, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Run `program` for each request, batching those of equal shapes where that pays.

        A request maps at least the program's inputs to tensors with a first axis of 1: NumPy arrays, or
        earlier outputs, perhaps cut with `[:, :rows]`. The input "image" is the caller's frame with no
        batch axis, and on a GPU may be any CUDA array. An answer holds the program's outputs and results,
        which no later call overwrites.
        """
