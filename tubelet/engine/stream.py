"""One video's state, and the loop that moves its tensors between the bundle's programs."""

import logging
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.manifest import Manifest
from tubelet.bundles.program import PixelFormat
from tubelet.engine.backends.base import Backend
from tubelet.engine.detection_source import DetectionSource
from tubelet.engine.inputs import StreamOptions, check_detections, check_image, check_inside, check_time, crop
from tubelet.engine.work import Calls, Look, Pushed, Tensors, Work, bucket, cut, drive
from tubelet.errors import TubeletError
from tubelet.frame import Detections, Frame

ASSUMED_RATE = 30  # frames a second, where the caller gives no times
DETECTED = 2  # in the last column of `objects`; 0 is hidden and 1 propagated

logger = logging.getLogger(__name__)


class Stream(ABC):
    """Made by `Engine.stream` and `Engine.follow`."""

    mode: str
    _programs: tuple[str, ...]

    def __init__(self, manifest: Manifest, backend: Backend, options: StreamOptions) -> None:
        self.backend, self._manifest, self._options = backend, manifest, options
        self._labels = np.array([*(options.setup.labels or manifest.labels), "object"])
        self._columns = [spec.name for spec in manifest.state if "rows" in spec.shape]
        self._capacity = manifest.axes["rows"].most
        if options.anchors is not None and len(options.anchors.boxes) > self._capacity:
            raise TubeletError(f"boxes: too many; a stream follows at most {self._capacity}")
        self.reset()
        for program in (f"{self.mode}.rgb", *self._programs, *self._source.programs):
            backend.load(program)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: object) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget everything, frames not yet given out too. Ids and frame numbers start again."""
        self._clear()
        self._count, self._start, self._time = 0, 0.0, -np.inf
        self._shown: set[int] = set()
        self._warned = False

    def _clear(self) -> None:
        """Forget the tracks."""
        sizes: dict[int | str, int] = {"batch": 1, "rows": self.backend.row_step}
        self._source = DetectionSource(self._manifest, self.backend, self._options)
        self._tensors: Tensors = self._source.tensors()
        self._tensors["alive"] = frozenset()  # the ids in the table
        for spec in self._manifest.state:
            self._tensors[spec.name] = np.zeros(
                [int(sizes.get(size, size)) for size in spec.shape], spec.dtype
            )

    def push(
        self,
        image: Any,
        *,
        format: PixelFormat = "rgb",
        time: float | None = None,
        detections: Detections | None = None,
    ) -> list[Frame]:
        """Take the next frame, and return those that are now finished.

        Args:
            image: a uint8 NumPy array, or on a GPU back end any CUDA array.
            time: in seconds, from any start; by default frames are a thirtieth of a second apart.
            detections: used in place of the detector's, if this turns out to be a keyframe.
        """
        return drive(self.backend, [self.prepare(image, format, time, detections)])[0]

    def look(self, image: Any, format: PixelFormat = "rgb") -> Look:
        """Do the work that needs only the frame, and return what to `push` in its place.

        Any thread may call this while another pushes earlier frames, so that both keep a core busy.
        The stream keeps the image with no copy, so do not write to it afterwards.
        """
        check_image(image, format)
        view, cropped, _, _ = crop(image, format, self._options.roi)
        return Look(image, self._terms(format), self.backend.look(f"{self.mode}.{cropped}", view))

    def _terms(self, format: PixelFormat) -> tuple[object, ...]:
        return self.backend, self.mode, format, self._options.roi

    def flush(self) -> list[Frame]:
        """End the video: return the frames still held, and start anew as `reset` does."""
        frames = drive(self.backend, [self._finish()])[0]
        self.reset()
        return frames

    def interrupt(self) -> list[Frame]:
        """After a long gap: return the frames still held and end every track. Ids and frame numbers go on."""
        if self._options.anchors is not None:  # nothing could start its tracks again
            return []
        frames, last_id = drive(self.backend, [self._finish()])[0], self._tensors["last_id"]
        self._clear()
        self._tensors["last_id"] = last_id
        return frames

    def prepare(
        self, image: Any, format: PixelFormat, time: float | None, detections: Detections | None
    ) -> Work:
        """The work of one `push`, for `drive`. Bad input raises here, and leaves the stream as it was."""
        look, lent = None, not isinstance(image, Look)
        if isinstance(image, Look):
            image, look = image.image, image.tensors if image.terms == self._terms(format) else None
        whole = check_image(image, format)
        view, format, origin, scale = crop(image, format, self._options.roi)
        if time is None:
            time = self._time + 1 / ASSUMED_RATE if self._count else 0.0
        check_time(time, self._time)
        if self._options.anchors is not None:
            detections = self._options.anchors
            if not self._count:
                check_inside(detections.boxes, *scale[:2].tolist())
        elif detections is not None:
            if not all(hasattr(detections, name) for name in ("boxes", "scores", "class_ids")):
                kind = f"{type(detections).__module__}.{type(detections).__name__}".removeprefix("builtins.")
                raise TubeletError(
                    f"detections: got {kind}; give tubelet.Detections(boxes, scores, class_ids), "
                    "or use tubelet.Detections.from_supervision"
                )
            detections = check_detections(detections, len(self._source.labels))
        elif not self._options.detector:
            raise TubeletError(
                "this stream has no detector; give push() detections, empty ones if there are none"
            )
        return self._push(
            Pushed(self._count, float(time), image, whole, view, format, origin, scale, detections, lent),
            look,
        )

    def _push(self, pushed: Pushed, look: Tensors | None) -> Work:
        if not self._count:
            self._start = self._time = pushed.time
        tensors = self._tensors
        tensors["image"], tensors["elapsed"] = (
            pushed.view,
            np.array([[pushed.time - self._time]], np.float32),
        )
        self._count, self._time = self._count + 1, pushed.time
        tensors["look"] = look
        yield f"{self.mode}.{pushed.format}", tensors
        del tensors["look"]
        pushed.keyframe = bool(tensors["keyframe"][0, 0])
        return (yield from self._answer(pushed))

    @abstractmethod
    def _answer(self, pushed: Pushed) -> Work:
        """What follows once the tracks have been carried to the frame."""

    @abstractmethod
    def _finish(self) -> Work: ...

    def _compact(self, tensors: Tensors, *more: str) -> None:
        """After association, drop the rows that are not in use."""
        count = int(tensors["count"][0, 0])
        if count > self._capacity and not self._warned:
            self._warned = True
            logger.warning("more than %d tracks at once, so the weakest are left out", self._capacity)
        count = min(count, self._capacity)
        cut(tensors, (*self._columns, *more), bucket(count, self.backend))
        tensors["alive"] = frozenset(tensors["ids"][0, :count].tolist())

    def _frame(self, pushed: Pushed, position: int, last: bool = False) -> Frame:
        objects, ids = self._tensors["objects"][0, :, position], self._tensors["ids"][0]
        rows = np.flatnonzero(objects[:, 6])
        rows = rows[ids[rows].argsort()]
        objects, ids = objects[rows], ids[rows]
        slots = objects[:, 5].astype(np.int64)
        classes = self._source.class_ids[slots] if self._options.anchors is None else np.full_like(ids, -1)
        self._shown.update(ids.tolist())
        ended = self._shown - (set() if last else self._tensors["alive"])
        self._shown -= ended
        return Frame(
            pushed.index,
            pushed.time - self._start,
            pushed.keyframe,
            pushed.image,
            objects[:, :4] * pushed.scale + pushed.origin,
            ids,
            classes,
            self._labels[classes],
            objects[:, 4],
            np.array(sorted(ended), np.int64),
            objects[:, 6] == DETECTED,
            pushed.whole[::-1],
        )


class LiveStream(Stream):
    mode = "live"
    _programs = ("associate.live",)

    def _answer(self, pushed: Pushed) -> Work:
        if pushed.keyframe:
            yield from self._associate(self._tensors, pushed, self._source)
        return [self._frame(pushed, 0)]

    def _associate(self, tensors: Tensors, pushed: Pushed, source: DetectionSource) -> Calls:
        yield from source.find(tensors, pushed)
        yield "associate.live", tensors
        self._compact(tensors, "objects")

    def _finish(self) -> Work:
        yield from ()
        return []


class ClipStream(Stream):
    mode = "clip"
    _programs = ("seed", "retrace", "associate.clip", "finish")

    def _clear(self) -> None:
        super()._clear()
        self._held: list[Pushed] = []
        self._trails: list[NDArray[np.float32]] = []  # the window, in pieces
        self._features: list[Any] = []  # from the last keyframe on

    def _answer(self, pushed: Pushed) -> Work:
        pushed = pushed.kept()
        self._held.append(pushed)
        self._trails.append(self._tensors["trail"])
        self._features.append(self._tensors["features"])
        if not pushed.keyframe:
            return []
        yield from self._close_gap(pushed)
        ready = int(self._tensors["ready"][0, 0])
        frames = [self._frame(held, position) for position, held in enumerate(self._held[:ready])]
        del self._held[:ready]
        self._trails = [self._tensors["window"][:, :, ready:]]
        return frames

    def _finish(self) -> Work:
        if self._held and not self._held[-1].keyframe:
            self._held[-1].keyframe = True
            yield from self._close_gap(self._held[-1])
        positions = range(-len(self._held), 0)
        return [self._frame(held, at, last=at == -1) for at, held in zip(positions, self._held, strict=True)]

    def _close_gap(self, pushed: Pushed) -> Calls:
        """Trace the keyframe's detections back to the last keyframe, and associate whole tubelets."""
        tensors = self._tensors
        yield from self._source.find(tensors, pushed)
        yield "seed", tensors
        back = {
            name: tensors[name.replace("traced", "found")]
            for name in self._manifest.programs["retrace"].inputs
        }
        backward = np.zeros((1, tensors["backward"].shape[1], len(self._held), 5), np.float32)
        backward[:, :, -1:] = tensors["backward"]
        for age, features in enumerate(self._features[-2::-1], 1):
            back["features"] = features
            yield "retrace", back
            backward[:, :, -1 - age] = back["backward"][:, :, 0]
        del self._features[:-1]
        tensors["backward"], tensors["window"] = backward, np.concatenate(self._trails, 2)
        yield "associate.clip", tensors
        self._compact(tensors, "window")
        yield "finish", tensors
