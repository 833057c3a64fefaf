"""A stream that answers each frame at once, from the past alone."""

import logging

import numpy as np

from tubelet.engine.stream import Stream, Wake
from tubelet.engine.work import Calls, Pushed, Tensors, Work
from tubelet.frame import Frame

logger = logging.getLogger(__name__)


class LiveStream(Stream):
    mode = "live"
    _programs = ("associate.live", "extrapolate")
    _last_shown: float | None = None

    def _skipped(self, pushed: Pushed) -> Work:
        _, seconds = self._since(self._tensors, pushed)
        moved = {"objects": self._tensors["objects"], "elapsed": np.array([[seconds]], np.float32)}
        yield "extrapolate", moved
        return [self._frame(pushed, moved["objects"][0, :, 0])]

    def _answer(self, pushed: Pushed, stepped: bool) -> Work:
        if pushed.keyframe:
            yield from self._associate(self._tensors, pushed)
            self._wake = Wake(*self._tensors["wake"][0].tolist())
        frame = self._frame(pushed, self._tensors["objects"][0, :, 0])
        if self.following:
            self._note_the_lost(frame)
        return [frame]

    def _note_the_lost(self, frame: Frame) -> None:
        if len(frame):
            self._last_shown = frame.time
        elif self._last_shown is not None and frame.time - self._last_shown > self.max_age:
            self._warn_of_loss()

    def _warn_of_loss(self) -> None:
        logger.warning("nothing followed has been in view since %.2f s; was the scene cut?", self._last_shown)
        self._last_shown = None

    def _associate(self, tensors: Tensors, pushed: Pushed) -> Calls:
        yield from self._source.detect(tensors, pushed)
        yield "associate.live", tensors
        self._compact(tensors, "objects")

    def _finish(self) -> Work:
        yield from ()
        if (
            self.following
            and self._last_shown is not None
            and self._time - self._start - self._last_shown > 1
        ):
            self._warn_of_loss()
        return []
