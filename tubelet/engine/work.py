"""Work is a generator of calls to the bundle's programs, so that several streams can share each call."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.program import PixelFormat
from tubelet.engine.backends.base import Backend
from tubelet.frame import Detections, Frame

Tensors = dict[str, Any]
# Each yields a program that it needs run, with the tensors to run it on.
Calls = Generator[tuple[str, Tensors], None, None]
Work = Generator[tuple[str, Tensors], None, list[Frame]]


@dataclass(frozen=True)
class Look:
    """A frame, with the work that `Stream.look` has done on it."""

    image: Any
    terms: tuple[object, ...]  # what the work holds for: the back end, mode, format and region
    pixels: Any  # the trunk's input, where it is scaled from a decoder's planes
    tensors: Tensors | None  # None where the back end does nothing ahead


@dataclass
class Pushed:
    index: int
    time: float
    image: Any  # as it was given
    whole: tuple[int, int]  # its height and width
    view: Any  # the part that is tracked
    format: PixelFormat  # of the view
    origin: NDArray[np.float32]  # from a box between 0 and 1 to pixels: times `scale`, plus `origin`
    scale: NDArray[np.float32]
    detections: Detections | None
    lent: bool = True  # the caller may reuse the image's buffer after the push
    offered: bool = True  # False where the caller has no detections for this frame, but will for a later one
    look: Look | None = None
    keyframe: bool = False
    order: NDArray[np.int64] | None = None  # of the detections in the tensors: their places in the caller's

    def kept(self) -> "Pushed":
        """For use after the push."""
        if not (self.lent and isinstance(self.image, np.ndarray) and self.image.flags.writeable):
            return replace(self, look=None)
        image = self.image.copy()
        view = image if self.view is self.image else self.view.copy()
        return replace(self, image=image, view=view, look=None)


def drive(backend: Backend, works: Sequence[Work | Calls]) -> list[list[Frame]]:
    """Run each work to its end, batching the calls that they make at the same turn."""
    finished: list[list[Frame]] = [[] for _ in works]
    running = list(range(len(works)))
    while running:
        calls: dict[str, dict[int, Tensors]] = {}
        for i in running:
            try:
                program, tensors = next(works[i])
                calls.setdefault(program, {})[i] = tensors
            except StopIteration as end:
                finished[i] = end.value
        for program, requests in calls.items():
            for tensors, answer in zip(
                requests.values(), backend.run(program, list(requests.values())), strict=True
            ):
                tensors.update(answer)
        running = [i for requests in calls.values() for i in requests]
    return finished


def padded_rows(count: int, backend: Backend) -> int:
    """The rows that a table of `count` takes."""
    return -(-max(count, 1) // backend.row_step) * backend.row_step


def trim(tensors: Tensors, names: Sequence[str], rows: int) -> None:
    for name in names:
        tensors[name] = tensors[name][:, :rows]
