"""Track or follow the objects of a whole video."""

import os
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from tubelet.engine.backends.base import BackendName, Precision
from tubelet.engine.engine import Engine
from tubelet.engine.inputs import Mode, check_boxes, check_inside
from tubelet.engine.stream import Stream
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.detections import DetectionFile
from tubelet.media.reader import open_source, read_ahead
from tubelet.media.source import DamagedVideoError, Source

PathLike = str | os.PathLike[str]


class Run(Iterator[Frame]):
    """The frames of one video, in order. A damaged video raises DamagedVideoError after its last good one."""

    def __init__(
        self, source: Source, engine: Engine, stream: Stream, detections: DetectionFile | None = None
    ) -> None:
        self.source, self.engine, self.detections = source, engine, detections
        self._stopping = threading.Event()
        # Not a method: with no cycle through self, dropping a run ends its decoding thread at once.
        self._frames = _frames(source, stream, detections, self._stopping)

    def __next__(self) -> Frame:
        return next(self._frames)

    def stop(self) -> None:
        """Read no more, but give out the frames already read. Safe from a signal handler or any thread."""
        self._stopping.set()

    def close(self) -> None:
        self._frames.close()


def track(
    source: PathLike | Source,
    *,
    engine: Engine | None = None,
    mode: Mode | None = None,
    every: int | Literal["auto"] = "auto",
    classes: Sequence[str] | None = None,
    min_score: float | None = None,
    detections: PathLike | None = None,
    bundle: PathLike | None = None,
    backend: BackendName = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
) -> Run:
    """Find and follow the objects in a video file, a folder or glob of images, or a sequence folder.

    Args:
        engine: one to share between videos, in place of `bundle`, `backend`, `precision` and `threads`.
        mode: "clip" (the default) looks ahead and is more accurate; "live" uses only the past.
        every: run the detector on frames 0, N, 2N...
        classes: the labels to report; all by default.
        min_score: the detector score needed to start a track.
        detections: a MOT .txt or a .jsonl file to read on keyframes, in place of the detector.
    """
    source = source if isinstance(source, Source) else open_source(source)
    engine = _engine(engine, bundle, backend, precision, threads)
    given = None if detections is None else DetectionFile(Path(detections), engine.labels)
    if given is not None and min_score is None:
        min_score = given.min_score
    stream = engine.stream(
        mode="clip" if mode is None else mode,
        every=every,
        classes=classes,
        min_score=min_score,
        detector=given is None,
    )
    return Run(source, engine, stream, given)


def follow(
    source: PathLike | Source,
    boxes: ArrayLike,
    *,
    engine: Engine | None = None,
    bundle: PathLike | None = None,
    backend: BackendName = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
) -> Run:
    """Follow objects of any kind, with no detector. boxes: (N, 4) corners, pixels of the first frame."""
    source = source if isinstance(source, Source) else open_source(source)
    anchors = check_boxes(boxes)
    check_inside(anchors, source.width, source.height)
    engine = _engine(engine, bundle, backend, precision, threads)
    return Run(source, engine, engine.follow(anchors))


def _engine(
    engine: Engine | None,
    bundle: PathLike | None,
    backend: BackendName,
    precision: Precision,
    threads: int | None,
) -> Engine:
    if engine is None:
        return Engine(bundle, backend=backend, precision=precision, threads=threads)
    if (bundle, backend, precision, threads) != (None, "auto", "auto", None):
        raise TubeletError(
            "an engine has its own bundle, backend, precision and threads; give them to Engine"
        )
    return engine


def _frames(
    source: Source, stream: Stream, detections: DetectionFile | None, stopping: threading.Event
) -> Generator[Frame, None, None]:
    with stream, closing(read_ahead(source)) as pictures:
        try:
            for picture in pictures:
                if stopping.is_set():
                    break
                given = detections.on_frame(picture.index) if detections else None
                yield from stream.push(picture.image, format="rgb", time=picture.time, detections=given)
        except DamagedVideoError:
            yield from stream.flush()
            raise
        yield from stream.flush()
