"""Gets a keyframe's detections into the bundle's tensors, from wherever they come."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.manifest import Manifest
from tubelet.engine.backends.base import Backend
from tubelet.engine.inputs import as_rgb, check_detections
from tubelet.engine.options import StreamOptions
from tubelet.engine.planes import frame_inputs
from tubelet.engine.work import Calls, Pushed, Tensors, padded_rows, trim
from tubelet.errors import TubeletError
from tubelet.frame import Detections

DETECTIONS = ("det_boxes", "det_scores", "det_classes")
NOTHING = Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

DetectorFunction = Callable[[NDArray[np.uint8]], Any]


class DetectionSource:
    def __init__(
        self, manifest: Manifest, backend: Backend, options: StreamOptions, function: DetectorFunction | None
    ) -> None:
        """function: the user's callable, which stands in for the bundle's detector."""
        self._manifest, self._backend, self._options, self._function = manifest, backend, options, function
        own = options.detector and not function
        if own and "detect.rgb" not in manifest.programs:
            raise TubeletError("the bundle has no detector for these labels; give a detector or detections")
        self.programs = ("detect.rgb",) if own else ()  # to load before the first frame
        self.policy = manifest.policy if own else manifest.given_policy
        self._columns = options.columns(manifest, self.policy)
        self._given_columns = options.columns(manifest, manifest.given_policy)
        self._classes = options.class_tensors(manifest)

    def tensors(self) -> Tensors:
        return {"options": self._columns, **self._classes}

    def detect(self, tensors: Tensors, pushed: Pushed) -> Calls:
        tensors["ignore"] = (self._options.ignore[None] - pushed.origin[:2]) / pushed.scale[:2]
        if pushed.detections is not None:
            yield from self._accept(tensors, pushed, pushed.detections, pushed.origin)
        elif self._function:
            found = self._function(np.ascontiguousarray(as_rgb(pushed.view, pushed.format)))
            if isinstance(found, tuple) and len(found) == 3:
                found = Detections(*(part.detach().cpu() if hasattr(part, "cpu") else part for part in found))
            yield from self._accept(tensors, pushed, check_detections(found, self._manifest.labels), 0)
        else:
            program, frame = frame_inputs(self._manifest, "detect", pushed.view, pushed.format)
            tensors.update(frame, options=self._columns)
            yield program, tensors
        selected = self._manifest.programs["select"].outputs
        trim(tensors, selected, padded_rows(int(tensors["count"][0, 0]), self._backend))

    def _accept(self, tensors: Tensors, pushed: Pushed, found: Detections, origin: Any) -> Calls:
        best = np.argsort(-found.scores, kind="stable")[: self._manifest.axes["detections"].most]
        rows = padded_rows(len(best), self._backend)
        columns: list[np.ndarray] = [(found.boxes - origin) / pushed.scale, found.scores, found.class_ids]
        for name, values in zip(DETECTIONS, columns, strict=True):
            tensors[name] = np.zeros((1, rows, *values.shape[1:]), values.dtype)
            tensors[name][0, : len(best)] = values[best]
        tensors["options"], pushed.order = self._given_columns, best
        yield ("select" if self._options.anchors is None else "accept"), tensors
