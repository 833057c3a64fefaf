"""An engine holds the weights, and any number of streams share it."""

import os
from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from tubelet.engine.backends.base import Backend, BackendName, Precision
from tubelet.engine.backends.select import open_backend
from tubelet.engine.bundle import Bundle
from tubelet.engine.inputs import DEFAULT_BUDGET, Mode, check_boxes, stream_options
from tubelet.engine.stream import ClipStream, LiveStream, Stream, drive
from tubelet.errors import TubeletError
from tubelet.frame import Detections, Frame
from tubelet.program import PixelFormat


class Engine:
    """Threads may share an engine. Each stream belongs to one thread at a time."""

    def __init__(
        self,
        bundle: str | os.PathLike[str] | None = None,
        *,
        backend: BackendName | Backend = "auto",
        precision: Precision = "auto",
        threads: int | None = None,
        device: int = 0,
    ) -> None:
        """bundle: a folder from `tubelet export`, or None for the shipped one; device: which GPU."""
        self.bundle = Bundle.open(bundle)
        self.labels = self.bundle.manifest.labels
        self.backend = (
            backend
            if isinstance(backend, Backend)
            else open_backend(self.bundle, backend, precision, threads, device)
        )

    def stream(
        self,
        *,
        mode: Mode = "live",
        every: int | Literal["auto"] = "auto",
        budget: float = DEFAULT_BUDGET,
        classes: Sequence[str] | None = None,
        min_score: float | None = None,
        detector: bool = True,
    ) -> Stream:
        """The state of one video.

        Args:
            mode: "live" answers each frame at once; "clip" answers late, and is more accurate.
            every: run the detector on frames 0, N, 2N... "auto" decides as it goes.
            budget: the share of frames that "auto" may give to the detector.
            classes: the labels to report; all by default.
            min_score: the detector score needed to start a track. Weaker detections still continue one.
            detector: False if you give `push` the detections, so that none is loaded.
        """
        options = stream_options(self.bundle.manifest, mode, every, budget, classes, min_score, detector)
        return (ClipStream if mode == "clip" else LiveStream)(self.bundle.manifest, self.backend, options)

    def follow(self, boxes: ArrayLike) -> Stream:
        """A live stream that follows objects of any kind with no detector, under ids 1, 2, 3...

        boxes: (N, 4) corners, in pixels of the first frame that is pushed.
        """
        options = stream_options(self.bundle.manifest, "live", "auto", DEFAULT_BUDGET, None, 0.5, False)
        return LiveStream(self.bundle.manifest, self.backend, options.following(check_boxes(boxes)))

    def push(
        self,
        streams: Sequence[Stream],
        images: Sequence[Any],
        *,
        format: PixelFormat = "rgb",
        times: Sequence[float | None] | None = None,
        detections: Sequence[Detections | None] | None = None,
    ) -> list[list[Frame]]:
        """`Stream.push` for several streams at once, which a GPU runs as one batch."""
        nothing = [None] * len(streams)
        each = (
            streams,
            images,
            nothing if times is None else times,
            nothing if detections is None else detections,
        )
        if {len(items) for items in each} != {len({id(stream) for stream in streams})}:
            raise TubeletError(
                "push needs one image, time and set of detections for each stream, and no stream twice"
            )
        if any(stream.backend is not self.backend for stream in streams):
            raise TubeletError("a stream belongs to another engine; push it there")
        work = [
            stream.prepare(image, format, time, given)
            for stream, image, time, given in zip(*each, strict=True)
        ]
        return drive(self.backend, work)
