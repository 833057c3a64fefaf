"""A live stream that never waits for its detector."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

from tubelet.bundles.manifest import Manifest
from tubelet.engine.backends.base import Backend
from tubelet.engine.detection_source import DetectorFunction
from tubelet.engine.inputs import host_array
from tubelet.engine.live import LiveStream
from tubelet.engine.options import StreamOptions
from tubelet.engine.stream import Wake
from tubelet.engine.work import Calls, Pushed, Tensors, Work, drive
from tubelet.frame import DecodedImage

CATCH_UP = 4  # steps that one push takes the late result forward by
MOST_FRAMES, MOST_BYTES = 64, 200_000_000  # of those that wait for it


@dataclass
class _Late:
    """The stream as it was on a keyframe, which the detector's thread then brings its result to."""

    tensors: Tensors
    job: Future[Any]
    backlog: list[tuple[int, Pushed]] = field(default_factory=list)  # the frames read since, numbered
    count: int = 0
    stride: int = 1
    due: bool = False  # a later frame should have been a keyframe

    def keep(self, pushed: Pushed) -> None:
        """However slow the detector, memory is bounded: the earlier frames are thinned out evenly."""
        if len(self.backlog) >= min(MOST_FRAMES, max(CATCH_UP, MOST_BYTES // pushed.image.nbytes)):
            self.stride *= 2
        self.count += 1
        self.backlog = [*(each for each in self.backlog if each[0] % self.stride == 0), (self.count, pushed)]


class RealtimeStream(LiveStream):
    """Frames are answered from the tracks as they stand, while the detector works on a copy of them.

    Once it is done, the TPN takes the copy through the frames read meanwhile, and the copy takes over.
    """

    def __init__(
        self,
        manifest: Manifest,
        backend: Backend,
        options: StreamOptions,
        function: DetectorFunction | None,
        worker: Executor,
    ) -> None:
        self._worker = worker
        self._late: _Late | None = None
        super().__init__(manifest, backend, options, function)

    def _clear(self) -> None:
        super()._clear()
        if self._late:
            self._late.job.cancel()
        self._late = None

    def _push(self, pushed: Pushed) -> Work:
        if self._late and self._late.job.done():
            self._wake = self._wake._replace(frames=0)  # its result need not wait for the next step
        return super()._push(pushed)

    def _answer(self, pushed: Pushed, stepped: bool) -> Work:
        if pushed.detections is not None and pushed.keyframe:
            self._late = None
            return (yield from super()._answer(pushed, stepped))
        if not isinstance(pushed.view, DecodedImage):
            host_array(pushed.view, "a realtime stream")
        if late := self._late:
            late.keep(pushed.kept())
            if late.job.done():
                yield from self._catch_up(late)
            pushed.keyframe = late.due and not self._late
        if pushed.keyframe:
            tensors = dict(self._tensors)
            work = self._associate(tensors, pushed.kept())
            self._late = _Late(tensors, self._worker.submit(drive, self.backend, [work]))
        return [self._frame(pushed, self._tensors["objects"][0, :, 0])]

    def _catch_up(self, late: _Late) -> Calls:
        self._late = None
        late.job.result()  # raises what the detector raised, once
        for _, pushed in late.backlog[:CATCH_UP]:
            yield from self._read(late.tensors, pushed, step=True)
            late.due = late.due or bool(late.tensors["keyframe"][0, 0])
        del late.backlog[:CATCH_UP]
        if late.backlog:
            self._late = late
        else:
            self._tensors, self._wake = late.tensors, Wake(*late.tensors["wake"][0].tolist())
