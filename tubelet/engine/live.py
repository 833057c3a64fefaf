"""A stream that answers each frame at once, from the past alone."""

import numpy as np

from tubelet.engine.stream import Stream, Wake
from tubelet.engine.work import Calls, Pushed, Tensors, Work


class LiveStream(Stream):
    mode = "live"
    _programs = ("associate.live",)

    def _skipped(self, pushed: Pushed) -> Work:
        _, seconds = self._since(self._tensors, pushed)
        moved = {"objects": self._tensors["objects"], "elapsed": np.array([[seconds]], np.float32)}
        yield "extrapolate", moved
        return [self._frame(pushed, moved["objects"][0, :, 0])]

    def _answer(self, pushed: Pushed, stepped: bool) -> Work:
        if pushed.keyframe:
            yield from self._associate(self._tensors, pushed)
            self._wake = Wake(*self._tensors["wake"][0].tolist())
        return [self._frame(pushed, self._tensors["objects"][0, :, 0])]

    def _associate(self, tensors: Tensors, pushed: Pushed) -> Calls:
        yield from self._source.detect(tensors, pushed)
        yield "associate.live", tensors
        self._compact(tensors, "objects")

    def _finish(self) -> Work:
        yield from ()
        return []
