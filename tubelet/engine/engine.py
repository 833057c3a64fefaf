"""An engine holds the weights, and any number of streams share it."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

from numpy.typing import ArrayLike

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import OWN_DETECTOR
from tubelet.bundles.program import PixelFormat
from tubelet.detectors.base import DetectorChoice
from tubelet.detectors.names import Labels, read_labels
from tubelet.engine.backends.base import Backend, BackendName, Precision
from tubelet.engine.backends.select import open_backend
from tubelet.engine.detection_source import with_host_programs
from tubelet.engine.inputs import DEFAULT_BUDGET, DetectorSetup, Mode, check_boxes, stream_options
from tubelet.engine.realtime import RealtimeStream
from tubelet.engine.slots import lone_slots
from tubelet.engine.stream import ClipStream, LiveStream, Stream
from tubelet.engine.work import drive
from tubelet.errors import TubeletError
from tubelet.frame import Detections, Frame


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
        detector: DetectorChoice | None = None,
        labels: Labels | None = None,
        detector_size: int | None = None,
    ) -> None:
        """
        Args:
            bundle: a folder from `tubelet export`, or None for the shipped one.
            device: which GPU.
            detector: an ONNX file, a Hugging Face name or folder, or a callable that takes an RGB array.
            labels: the class names of that detector, or of the detections that you give; a list or a file.
            detector_size: the longer side of the detector's input, in pixels.
        """
        opened = Bundle.open(bundle)
        self.bundle = replace(opened, manifest=with_host_programs(opened.manifest))
        self.backend = (
            backend
            if isinstance(backend, Backend)
            else open_backend(self.bundle, backend, precision, threads, device)
        )
        self._setup = self._set_up(
            detector, None if labels is None else read_labels(labels), detector_size, threads, device
        )
        self.labels = self._setup.labels or self.bundle.manifest.labels
        self._worker = ThreadPoolExecutor(1, "tubelet-detector")  # its thread starts on first use

    def _set_up(
        self,
        choice: DetectorChoice | None,
        labels: tuple[str, ...] | None,
        size: int | None,
        threads: int | None,
        device: int,
    ) -> DetectorSetup:
        manifest, detector = self.bundle.manifest, None
        if choice is None and manifest.own_detector:
            choice = self.bundle.folder / OWN_DETECTOR
            labels, size = labels or manifest.own_detector.names, size or manifest.own_detector.size
        if (choice is not None or labels or size) and manifest.preset != "fast":
            raise TubeletError(
                f"the {manifest.preset} preset has its own detector and classes; use the fast one"
            )
        largest = 4096 if choice is not None else manifest.detector.preprocessing.long_side
        if size is not None and not (isinstance(size, Integral) and 64 <= size <= largest):
            raise TubeletError(
                f"detector size {size!r}: choose a whole number of pixels from 64 to {largest}"
            )
        if choice is not None:
            from tubelet.detectors.opening import open_detector

            gpu = None if self.backend.name == "cpu" else device
            detector = open_detector(choice, labels, manifest.labels, size, threads, gpu)
            labels, size = detector.labels, None
        lone = () if labels in (None, manifest.labels) else tuple(lone_slots(manifest, self.backend))
        return DetectorSetup(detector, labels, lone, size)

    def stream(
        self,
        *,
        mode: Mode = "live",
        every: int | Literal["auto"] = "auto",
        budget: float = DEFAULT_BUDGET,
        classes: Sequence[str] | None = None,
        min_score: float | None = None,
        detector: bool = True,
        roi: ArrayLike | None = None,
        realtime: bool = False,
    ) -> Stream:
        """The state of one video.

        Args:
            mode: "live" answers each frame at once; "clip" answers late, and is more accurate.
            every: run the detector on frames 0, N, 2N... "auto" decides as it goes.
            budget: the share of frames that "auto" may give to the detector.
            classes: the labels to report; all by default.
            min_score: the detector score needed to start a track. Weaker detections still continue one.
            detector: False if you give `push` the detections, so that none is loaded.
            roi: corners of the part of each frame to look at. Boxes stay in pixels of the whole frame.
            realtime: for a camera, in live mode. `push` never waits for the detector, whose result is
                carried forward when it comes. So the results depend on timing.
        """
        manifest = self.bundle.manifest
        options = stream_options(
            manifest, mode, every, budget, classes, min_score, detector, roi, self._setup
        )
        if realtime and mode == "clip":
            raise TubeletError("realtime: clip mode waits for the detector; choose live mode")
        if realtime and detector:
            return RealtimeStream(manifest, self.backend, options, self._worker)
        return (ClipStream if mode == "clip" else LiveStream)(manifest, self.backend, options)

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
