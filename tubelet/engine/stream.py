"""One video's state, and the loop that moves its tensors between the bundle's programs."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from tubelet.bundles.manifest import Manifest
from tubelet.bundles.program import LONGEST_GAP, MAX_AGE, PixelFormat
from tubelet.engine.backends.base import Backend
from tubelet.engine.detection_source import NOTHING, DetectionSource, DetectorFunction
from tubelet.engine.inputs import check_detections, check_image, check_inside, check_time, crop
from tubelet.engine.options import StreamOptions
from tubelet.engine.planes import frame_inputs
from tubelet.engine.work import Look, Pushed, Tensors, Work, drive, padded_rows, trim
from tubelet.errors import TubeletError
from tubelet.frame import DecodedImage, Frame

ASSUMED_RATE = 30  # frames a second, where the caller gives no times
SLACK_STRIDE = 3  # frames from one step to the next, under which a step cannot wait
SCORE, CLASS, SHOWN, DETECTION = 4, 5, 6, 7  # the columns of `objects` after the box
DETECTED = 2  # under SHOWN; 0 is hidden and 1 propagated

logger = logging.getLogger(__name__)


class Wake(NamedTuple):
    """The scheduler's word on the frames to come. Zeros, where a bundle gives none, ask for every frame."""

    frames: float = 0  # it next wants pixels after so many frames,
    seconds: float = 0  # or seconds, whichever pass first
    idle: float = 0  # 1 if the motion check may do in place of a tracking step
    release: float = 0  # 1 if clip mode should give out frames now, with no keyframe
    stride: float = 0  # a hint: later steps are likely on multiples of this many frames


def _unreferenced(image: Any) -> bool:
    return isinstance(image, DecodedImage) and image.unreferenced


class Stream(ABC):
    """Made by `Engine.stream` and `Engine.follow`."""

    mode: str
    _programs: tuple[str, ...]

    def __init__(
        self,
        manifest: Manifest,
        backend: Backend,
        options: StreamOptions,
        function: DetectorFunction | None = None,
    ) -> None:
        self.backend, self._manifest, self._options = backend, manifest, options
        self._labels = np.array([*manifest.labels, "object"])
        self._columns = [spec.name for spec in manifest.state if "rows" in spec.shape]
        self._capacity = manifest.axes["rows"].most
        if options.anchors is not None and len(options.anchors.boxes) > self._capacity:
            raise TubeletError(f"boxes: too many; a stream follows at most {self._capacity}")
        self._source = DetectionSource(manifest, backend, options, function)
        self.min_score = options.min_score(self._source.policy)
        self.max_age, self.following = options.numbers.get("max_age", MAX_AGE), options.anchors is not None
        self.reset()
        for program in (f"{self.mode}.rgb", *self._programs, *self._source.programs):
            if program in manifest.programs:  # a bundle that reads every frame has nothing to extrapolate
                backend.load(program)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: object) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget everything, frames not yet given out too. Ids and frame numbers start again."""
        self._count, self._start, self._time = 0, 0.0, -np.inf
        self._shown: set[int] = set()
        self._warned = False
        self._clear()

    def _clear(self) -> None:
        """Forget the tracks."""
        sizes: dict[int | str, int] = {"batch": 1, "rows": self.backend.row_step}
        self._tensors: Tensors = self._source.tensors()
        self._tensors["alive"] = frozenset()  # the ids in the table
        self._tensors["wake"] = np.zeros((1, len(Wake._fields)), np.float32)
        self._tensors["seen"] = None  # the index and time of the last frame whose pixels were read
        for spec in self._manifest.state:
            self._tensors[spec.name] = np.zeros(
                [int(sizes.get(size, size)) for size in spec.shape], spec.dtype
            )
        self._wake, self._origin = Wake(), self._count
        self._waiting: Pushed | None = None
        self._postponed = False  # a keyframe is due, and waits for a frame that has detections
        self._last_keyframe = self._count

    @property
    def needs_detections(self) -> bool:
        """Whether the frame pushed last is a keyframe that waits for `give`."""
        return self._waiting is not None

    def push(
        self, image: Any, *, format: PixelFormat = "rgb", time: float | None = None, detections: Any = None
    ) -> list[Frame]:
        """Take the next frame, and return those that are now finished.

        Args:
            image: a uint8 NumPy array, or on a GPU back end any CUDA array.
            time: in seconds, from any start; by default frames are a thirtieth of a second apart.
            detections: `Detections` or `supervision.Detections`, used if this turns out to be a keyframe.
        """
        return drive(self.backend, [self.prepare(image, format, time, detections)])[0]

    def give(self, detections: Any) -> list[Frame]:
        """Finish the push that `needs_detections`. With None, the next frame is the keyframe instead."""
        if not (pushed := self._waiting):
            raise TubeletError("no frame waits for detections; give them when needs_detections is true")
        if detections is not None:
            pushed.detections = check_detections(detections, self._manifest.labels)
        pushed.offered, self._waiting = detections is not None, None
        return drive(self.backend, [self._settle(pushed, stepped=True)])[0]

    def look(self, image: Any, format: PixelFormat = "rgb") -> Look:
        """Do the work that needs only the frame, and return what to `push` in its place.

        Any thread may call this while another pushes earlier frames, so that both keep a core busy.
        The stream keeps the image with no copy, so do not write to it afterwards.
        """
        check_image(image, format)
        view, cropped, _, _ = crop(image, format, self._options.roi)
        program, frame = frame_inputs(self._manifest, self.mode, view, cropped)
        early = None if self._wake.idle else self.backend.look(program, frame)
        return Look(image, self._terms(format), frame.get("pixels"), early)

    def anticipate(self, image: Any, index: int) -> Look:
        """`look` at the RGB frame that will have this index, but only if its pixels are likely to be read."""
        late = (index - self._origin) % max(self._wake.stride, 1)
        if (self._slack and _unreferenced(image)) or late > min(
            self._slack, getattr(image, "after_unreferenced", 0)
        ):
            return Look(image, (), None, None)
        return self.look(image)

    @property
    def _slack(self) -> float:
        """The frames for which a step waits for a reference frame, so that others need no decoding."""
        return self._wake.stride // 2 if self._wake.stride >= SLACK_STRIDE else 0

    def _terms(self, format: PixelFormat) -> tuple[object, ...]:
        return self.backend, self.mode, format, self._options.roi

    def flush(self) -> list[Frame]:
        """End the video: return the frames still held, and start anew as `reset` does."""
        frames = self._drain()
        self.reset()
        return frames

    def interrupt(self) -> list[Frame]:
        """After a long gap: return the frames still held and end every track. Ids and frame numbers go on."""
        if self._options.anchors is not None:  # nothing could start its tracks again
            return []
        frames, last_id = self._drain(), self._tensors["last_id"]
        self._clear()
        self._tensors["last_id"] = last_id
        return frames

    def _drain(self) -> list[Frame]:
        frames = self.give(None) if self._waiting else []
        return frames + drive(self.backend, [self._finish()])[0]

    def prepare(
        self, image: Any, format: PixelFormat, time: float | None, detections: Any, offered: bool = True
    ) -> Work:
        """The work of one `push`, for `drive`. Bad input raises here, and leaves the stream as it was.

        offered: False if this frame has no detections but a later one will, so that it is no keyframe.
        """
        if self._waiting:
            raise TubeletError(
                "this stream has no detector, and its last frame is a keyframe; give() its detections "
                "when needs_detections is true, or pass detections to every push()"
            )
        look, lent = None, not isinstance(image, Look)
        if isinstance(image, Look):
            image, look = image.image, image if image.terms == self._terms(format) else None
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
            detections = check_detections(detections, self._manifest.labels)
        where = whole, view, format, origin, scale
        return self._push(Pushed(self._count, float(time), image, *where, detections, lent, offered, look))

    def _push(self, pushed: Pushed) -> Work:
        if not self._count:
            self._start = pushed.time
        self._count, self._time = self._count + 1, pushed.time
        frames, seconds = self._since(self._tensors, pushed)
        forced = self._postponed and pushed.offered
        due = self._wake.frames + self._slack * _unreferenced(pushed.image)
        if not forced and frames < due and seconds < self._wake.seconds:
            return (yield from self._skipped(pushed))
        stepped = yield from self._read(self._tensors, pushed, step=forced or not self._wake.idle)
        self._wake = Wake(*self._tensors["wake"][0].tolist())
        pushed.keyframe = stepped and (self._postponed or bool(self._tensors["keyframe"][0, 0]))
        return (yield from self._settle(pushed, stepped))

    @staticmethod
    def _since(tensors: Tensors, pushed: Pushed) -> tuple[int, float]:
        """The frames and seconds since pixels were last read."""
        index, time = tensors["seen"] or (pushed.index - 1, pushed.time)
        return pushed.index - index, pushed.time - time

    def _read(
        self, tensors: Tensors, pushed: Pushed, *, step: bool
    ) -> Generator[tuple[str, Tensors], None, bool]:
        """Run the motion check, and a tracking step if that is needed. Returns whether it was."""
        frames, seconds = self._since(tensors, pushed)
        tensors["skipped"], tensors["elapsed"] = np.array([[[frames - 1]], [[seconds]]], np.float32)
        tensors["seen"], look = (pushed.index, pushed.time), pushed.look
        if look and look.pixels is not None:
            program, frame = f"{self.mode}.pixels", {"pixels": look.pixels}
        else:
            program, frame = frame_inputs(self._manifest, self.mode, pushed.view, pushed.format)
        tensors.update(frame)
        if not step:
            trial = dict(tensors)
            yield f"check.{program}", trial
            if Wake(*trial["wake"][0].tolist()).idle and not trial["keyframe"][0, 0]:
                tensors.update(trial)
                return False
        tensors["look"] = look and look.tensors
        yield program, tensors
        del tensors["look"]
        return True

    def _settle(self, pushed: Pushed, stepped: bool) -> Work:
        """A keyframe waits for its detections, or for a frame that has some."""
        if pushed.keyframe:
            if not pushed.offered and pushed.index - self._last_keyframe >= self._longest_wait:
                pushed.offered, pushed.detections = True, NOTHING
            if pushed.offered and pushed.detections is None and not self._options.detector:
                self._waiting = pushed.kept()
                return []
            pushed.keyframe, self._postponed = pushed.offered, not pushed.offered
            self._last_keyframe = pushed.index if pushed.keyframe else self._last_keyframe
        return (yield from self._answer(pushed, stepped))

    @property
    def _longest_wait(self) -> int:
        """A preset that cannot answer from the past alone needs its keyframes on time."""
        return LONGEST_GAP if "live.rgb" in self._manifest.programs else 0

    @abstractmethod
    def _skipped(self, pushed: Pushed) -> Work:
        """What follows a frame whose pixels are not read."""

    @abstractmethod
    def _answer(self, pushed: Pushed, stepped: bool) -> Work:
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
        trim(tensors, (*self._columns, *more), padded_rows(count, self.backend))
        tensors["alive"] = frozenset(tensors["ids"][0, :count].tolist())

    def _frame(self, pushed: Pushed, objects: np.ndarray, last: bool = False) -> Frame:
        """objects: (rows, columns), of this frame."""
        ids = self._tensors["ids"][0]
        rows = np.flatnonzero(objects[:, SHOWN])
        rows = rows[ids[rows].argsort()]
        objects, ids = objects[rows], ids[rows]
        none, detected = np.full_like(ids, -1), objects[:, SHOWN] == DETECTED
        classes = objects[:, CLASS].astype(np.int64) if self._options.anchors is None else none
        places = none.copy()
        if pushed.order is not None and objects.shape[1] > DETECTION:
            places[detected] = pushed.order[objects[detected, DETECTION].astype(np.int64)]
        self._shown.update(ids.tolist())
        ended = self._shown - (set() if last else self._tensors["alive"])
        self._shown -= ended
        return Frame(
            pushed.index,
            pushed.time - self._start,
            pushed.keyframe,
            pushed.image if self._options.images else None,
            objects[:, :4] * pushed.scale + pushed.origin,
            ids,
            classes,
            self._labels[classes],
            objects[:, SCORE],
            np.array(sorted(ended), np.int64),
            detected,
            pushed.whole[::-1],
            detection_indices=places,
        )
