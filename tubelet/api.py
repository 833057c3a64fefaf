"""Track or follow the objects of a whole video."""

import os
import threading
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from tubelet.detectors.base import DetectorChoice
from tubelet.detectors.names import Labels
from tubelet.engine.backends.base import BackendName, Precision
from tubelet.engine.engine import Engine
from tubelet.engine.inputs import check_boxes, check_inside
from tubelet.engine.options import Mode
from tubelet.engine.stream import Stream
from tubelet.engine.summary import describe_detector
from tubelet.engine.work import drive
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.detections import DetectionFile
from tubelet.media.read_ahead import read_ahead
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError, Source

PathLike = str | os.PathLike[str]

LONG_GAP = 30.0  # seconds; after a camera has been away for longer, even a parked car may be another
CLIP_PATIENCE = 3.0  # seconds that a camera's frames may wait in clip mode, which stands still to detect


class Run(Iterator[Frame]):
    """The frames of one video, in order. A damaged video raises DamagedVideoError after its last good one."""

    def __init__(
        self, source: Source, engine: Engine, stream: Stream, detections: DetectionFile | None = None
    ) -> None:
        self.source, self.engine, self.detections = source, engine, detections
        self._stream = stream
        self._stopping = threading.Event()
        # Not a method: with no cycle through self, dropping a run ends its decoding thread at once.
        self._frames = _frames(source, stream, detections, self._stopping)

    def __next__(self) -> Frame:
        return next(self._frames)

    def summary(self) -> list[str]:
        """Lines that say how detections are taken."""
        if self._stream.following:
            return []
        engine, own = self.engine, not (self.detections or self.engine.function)
        detector = describe_detector(engine.bundle, engine.backend) if own else "the detections given"
        lines = [f"Detector: {detector}; tracks start from a score of {self._stream.min_score:g}"]
        if self.detections and self.detections.per_cent:
            lines.append("Note: the detections' scores were read as per cent")
        if self.detections and not self.detections.length:
            lines.append("Note: the detections file holds no boxes")
        return lines

    def stop(self) -> None:
        """Read no more, but give out the frames already read. Safe from a signal handler or any thread."""
        self._stopping.set()
        self.source.stop()

    def close(self) -> None:
        self.source.stop()
        self._frames.close()


def track(
    source: PathLike | int | Source,
    *,
    engine: Engine | None = None,
    mode: Mode | None = None,
    every: int | Literal["auto"] = "auto",
    budget: float | None = None,
    effort: float | None = None,
    classes: Sequence[str] | None = None,
    min_score: float | None = None,
    max_age: float | None = None,
    min_length: float | None = None,
    roi: ArrayLike | None = None,
    ignore: Sequence[ArrayLike] | None = None,
    images: bool = True,
    detections: PathLike | None = None,
    detector: DetectorChoice | None = None,
    labels: Labels | None = None,
    detector_size: int | None = None,
    layout: str | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
    bundle: PathLike | None = None,
    backend: BackendName = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    device: int = 0,
) -> Run:
    """Find and follow the objects in anything that `open_source` reads.

    Args:
        engine: one to share between videos, in place of its own arguments: those from `detector` on.
        mode: "clip" looks ahead, and is the default for files; "live" uses only the past, and is for cameras.
        every to images: as for `Engine.stream`.
        detections: a MOT .txt or a .jsonl file to read on keyframes, in place of the detector.
    """
    if detections is not None and (detector is not None or detector_size or layout):
        raise TubeletError("detections take the detector's place; give one or the other")
    source = source if isinstance(source, Source) else open_source(source)
    if roi is not None:
        check_inside(check_boxes(roi), source.width, source.height)
    own = dict(detector=detector, labels=labels, detector_size=detector_size, layout=layout, groups=groups)  # noqa: C408
    engine = _engine(
        engine, bundle=bundle, backend=backend, precision=precision, threads=threads, device=device, **own
    )
    given = None if detections is None else DetectionFile(Path(detections), engine.labels)
    mode = ("live" if source.live else "clip") if mode is None else mode
    if mode == "clip":
        source.patience = CLIP_PATIENCE
    source.defers = every == "auto"
    stream = engine.stream(
        mode=mode,
        every=every,
        budget=budget,
        effort=effort,
        classes=classes,
        min_score=min_score,
        max_age=max_age,
        min_length=min_length,
        roi=roi,
        ignore=ignore,
        detector=given is None,
        realtime=source.live and mode == "live",
        images=images,
    )
    return Run(source, engine, stream, given)


def follow(
    source: PathLike | int | Source,
    boxes: ArrayLike,
    *,
    engine: Engine | None = None,
    images: bool = True,
    bundle: PathLike | None = None,
    backend: BackendName = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    device: int = 0,
) -> Run:
    """Follow objects of any kind, with no detector. boxes: (N, 4) corners, pixels of the first frame.

    images: as for `track`, though nothing is held either way.
    """
    source = source if isinstance(source, Source) else open_source(source)
    anchors = check_boxes(boxes)
    check_inside(anchors, source.width, source.height)
    engine = _engine(
        engine, bundle=bundle, backend=backend, precision=precision, threads=threads, device=device
    )
    return Run(source, engine, engine.follow(anchors))


def _engine(engine: Engine | None, **options: Any) -> Engine:
    if engine is None:
        return Engine(**options)
    for name, value in options.items():
        if value is not None and value not in ("auto", 0):
            raise TubeletError(f"an engine has its own {name}; give it to Engine")
    return engine


def _frames(
    source: Source, stream: Stream, detections: DetectionFile | None, stopping: threading.Event
) -> Generator[Frame, None, None]:
    waiting: deque[dict[str, Any]] = deque()  # what a camera knows of the frames not yet out

    def stamped(frames: list[Frame]) -> Iterator[Frame]:
        for frame in frames:
            vars(frame).update(waiting.popleft())  # `replace` would convert its image
            yield frame

    with stream, closing(read_ahead(source, stream.anticipate)) as pictures:
        try:
            for picture in pictures:
                if stopping.is_set():
                    break
                if picture.gap > max(LONG_GAP, stream.max_age):
                    yield from stamped(stream.interrupt())
                waiting.append({name: getattr(picture, name) for name in ("wall_time", "dropped", "gap")})
                given = detections.on_frame(picture.index) if detections else None
                offered = not detections or detections.offers(picture.index)
                work = stream.prepare(picture.pixels, "rgb", picture.time, given, offered)
                yield from stamped(drive(stream.backend, [work])[0])
        except DamagedVideoError:
            yield from stamped(stream.flush())
            raise
        yield from stamped(stream.flush())
