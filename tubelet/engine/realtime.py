"""A live stream that never waits for its detector."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tubelet.bundles.manifest import Manifest
from tubelet.engine.backends.base import Backend
from tubelet.engine.inputs import StreamOptions, host_array
from tubelet.engine.stream import LiveStream
from tubelet.engine.work import Calls, Pushed, Tensors, Work, drive

CATCH_UP = 4  # frames that one push takes the late result forward by
MOST_FRAMES, MOST_BYTES = 64, 200_000_000  # of those that wait for it


@dataclass
class _Late:
    """The stream as it was on a keyframe, which the detector's thread then brings its result to."""

    tensors: Tensors
    time: float  # of the frame that `tensors` have reached
    job: Future[Any]
    backlog: list[Pushed] = field(default_factory=list)
    due: bool = False  # a later frame should have been a keyframe
    stride: int = 1

    def keep(self, pushed: Pushed) -> None:
        """However slow the detector, memory is bounded: the earlier frames are thinned out evenly."""
        if len(self.backlog) >= min(MOST_FRAMES, max(CATCH_UP, MOST_BYTES // pushed.image.nbytes)):
            self.stride *= 2
        self.backlog = [*(each for each in self.backlog if each.index % self.stride == 0), pushed]


class RealtimeStream(LiveStream):
    """Frames are answered from the tracks as they stand, while the detector works on a copy of them.

    Once it is done, the TPN takes the copy through the frames that came meanwhile, and the copy takes over.
    """

    def __init__(
        self, manifest: Manifest, backend: Backend, options: StreamOptions, worker: Executor
    ) -> None:
        self._worker = worker
        self._late: _Late | None = None
        super().__init__(manifest, backend, options)

    def _clear(self) -> None:
        super()._clear()
        if self._late:
            self._late.job.cancel()
        self._late = None

    def _answer(self, pushed: Pushed) -> Work:
        if pushed.detections is not None and pushed.keyframe:
            self._late = None
            return (yield from super()._answer(pushed))
        host_array(pushed.view, "a realtime stream")
        if late := self._late:
            late.keep(pushed.kept())
            if late.job.done():
                yield from self._catch_up(late)
            pushed.keyframe = late.due and not self._late
        if pushed.keyframe:
            tensors = dict(self._tensors)
            work = self._associate(tensors, pushed.kept(), self._source)
            self._late = _Late(tensors, pushed.time, self._worker.submit(drive, self.backend, [work]))
        return [self._frame(pushed, 0)]

    def _catch_up(self, late: _Late) -> Calls:
        self._late = None
        late.job.result()  # raises what the detector raised, once
        tensors = late.tensors
        for pushed in late.backlog[:CATCH_UP]:
            tensors["image"], tensors["elapsed"] = (
                pushed.view,
                np.array([[pushed.time - late.time]], np.float32),
            )
            yield f"live.{pushed.format}", tensors
            late.time, late.due = pushed.time, late.due or bool(tensors["keyframe"][0, 0])
        del late.backlog[:CATCH_UP]
        if late.backlog:
            self._late = late
        else:
            self._tensors = tensors
