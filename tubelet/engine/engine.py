"""An engine holds the weights, and any number of streams share it."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from numpy.typing import ArrayLike

from tubelet.bundles.program import PixelFormat
from tubelet.bundles.weights import open_bundle
from tubelet.detectors.base import DetectorChoice
from tubelet.detectors.names import Labels
from tubelet.detectors.opening import with_detector
from tubelet.engine.backends.base import Backend, BackendName, Precision
from tubelet.engine.backends.select import open_backend
from tubelet.engine.clip import ClipStream
from tubelet.engine.inputs import check_boxes
from tubelet.engine.live import LiveStream
from tubelet.engine.options import Mode, stream_options
from tubelet.engine.realtime import RealtimeStream
from tubelet.engine.stream import Stream
from tubelet.engine.work import drive
from tubelet.errors import TubeletError
from tubelet.frame import Frame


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
        layout: str | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """
        Args:
            bundle: a folder from `tubelet export`, None for the shipped one, or "open" for the open weights.
            device: which GPU.
            detector: an ONNX file, a Hugging Face name or folder, or a callable that takes an RGB array.
            labels: the class names of that detector, or of the detections that you give; a list or a file.
            detector_size: the longer side of the detector's input, in pixels.
            layout: the family of an ONNX file that cannot tell its own.
            groups: classes to track and report as one, by that one's name.
        """
        self.bundle, self.function = with_detector(
            open_bundle(bundle), detector, labels=labels, size=detector_size, layout=layout, groups=groups
        )
        self.backend = (
            backend
            if isinstance(backend, Backend)
            else open_backend(self.bundle, backend, precision, threads, device)
        )
        self.labels = self.bundle.manifest.labels
        self._worker = ThreadPoolExecutor(1, "tubelet-detector")  # its thread starts on first use

    def stream(
        self,
        *,
        mode: Mode = "live",
        every: int | Literal["auto"] = "auto",
        budget: float | None = None,
        effort: float | None = None,
        classes: Sequence[str] | None = None,
        min_score: float | None = None,
        max_age: float | None = None,
        min_length: float | None = None,
        roi: ArrayLike | None = None,
        ignore: Sequence[ArrayLike] | None = None,
        detector: bool = True,
        realtime: bool = False,
        images: bool = True,
    ) -> Stream:
        """The state of one video.

        Args:
            mode: "live" answers each frame at once; "clip" answers late, and is more accurate.
            every: run the detector on frames 0, N, 2N... "auto" decides as it goes.
            budget: the largest share of the frames that "auto" may give to the detector.
            effort: scales the rates of keyframes and steps, 1 by default; more is slower and more accurate.
            classes: the labels to report; all by default.
            min_score: the detector score needed to start a track. Weaker detections still continue one.
            max_age: seconds for which a lost object can be found again under its id, 3 by default.
            min_length: seconds for which an object must have been detected before it gets an id.
            roi: corners of the part of each frame to look at. Boxes stay in pixels of the whole frame.
            ignore: polygons, in pixels. Detections whose centres lie in one are dropped.
            detector: False if you give the detections, so that none is loaded.
            realtime: for a camera, in live mode. `push` never waits for the detector, whose result is
                carried forward when it comes. So the results depend on timing.
            images: False leaves `Frame.image` as None, so that clip mode need not hold the pictures.
        """
        manifest = self.bundle.manifest
        if "clip.rgb" not in manifest.programs:
            raise TubeletError(
                f"{self.bundle.folder}: this bundle only follows boxes that you give; use `tubelet follow`"
            )
        options = stream_options(
            manifest,
            mode,
            every=every,
            classes=classes,
            detector=detector,
            roi=roi,
            ignore=ignore,
            images=images,
            budget=budget,
            effort=effort,
            min_score=min_score,
            max_age=max_age,
            min_length=min_length,
        )
        if realtime and mode == "clip":
            raise TubeletError("realtime: clip mode waits for the detector; choose live mode")
        if realtime and detector:
            return RealtimeStream(manifest, self.backend, options, self.function, self._worker)
        return (ClipStream if mode == "clip" else LiveStream)(manifest, self.backend, options, self.function)

    def follow(self, boxes: ArrayLike) -> Stream:
        """A live stream that follows objects of any kind with no detector, under ids 1, 2, 3...

        boxes: (N, 4) corners, in pixels of the first frame that is pushed.
        """
        options = stream_options(self.bundle.manifest, detector=False).following(check_boxes(boxes))
        return LiveStream(self.bundle.manifest, self.backend, options)

    def push(
        self,
        streams: Sequence[Stream],
        images: Sequence[Any],
        *,
        format: PixelFormat = "rgb",
        times: Sequence[float | None] | None = None,
        detections: Sequence[Any] | None = None,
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
