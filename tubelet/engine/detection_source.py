"""Gets a keyframe's detections into the bundle's tensors, from wherever they come."""

from dataclasses import replace

import numpy as np

from tubelet.bundles.manifest import Manifest
from tubelet.detectors.canvas import Canvas
from tubelet.engine.backends.base import Backend
from tubelet.engine.inputs import StreamOptions, as_rgb, check_detections
from tubelet.engine.slots import Slots
from tubelet.engine.work import Calls, Pushed, Tensors, bucket, cut
from tubelet.frame import Detections

FOUND = ("found_boxes", "scores", "classes")
WEAKEST = 0.5  # of min_score: what is weaker still can continue no track


def with_host_programs(manifest: Manifest) -> Manifest:
    """Adds two programs of the bundle's own steps: detection after the resize, and `select` to the host."""
    programs = dict(manifest.programs)
    detect = programs.get("detect.rgb")
    if detect and detect.steps[0].outputs == ("detector_pixels",):
        programs["detect.pixels"] = replace(detect, steps=detect.steps[1:])
    if "select" in programs:
        programs["select.host"] = replace(programs["select"], outputs=(), results=("classes", "count"))
    return replace(manifest, programs=programs)


class DetectionSource:
    """One for each video: it remembers which class has which of the bundle's slots."""

    def __init__(self, manifest: Manifest, backend: Backend, options: StreamOptions) -> None:
        self._manifest, self._backend, self._options = manifest, backend, options
        setup = options.setup
        self.labels = setup.labels or manifest.labels
        self._own = setup.detector if options.detector else None
        self._slots = Slots(self.labels, manifest.labels, setup.lone_slots) if setup.lone_slots else None
        self.class_ids = self._slots.class_ids if self._slots else np.arange(len(self.labels))  # by slot
        self._canvas = None
        if (setup.size or options.roi) and "detect.pixels" in manifest.programs:
            wants = manifest.detector.preprocessing
            sides = wants.short_side, setup.size or wants.long_side
            self._canvas = Canvas("corner", sides, 1, wants.mean, wants.std)

    @property
    def programs(self) -> tuple[str, ...]:
        """Those to load before the first frame."""
        if self._own or not self._options.detector:
            return ()
        return ("detect.pixels" if self._canvas else "detect.rgb",)

    def tensors(self) -> Tensors:
        options = self._options
        tensors = (
            replace(options, min_score=self._manifest.detector.min_score) if self._own else options
        ).tensors()
        return {**tensors, "wanted": self._slots.wanted(options.wanted)} if self._slots else tensors

    def find(self, tensors: Tensors, pushed: Pushed) -> Calls:
        if pushed.detections is not None:
            yield from self._accept(
                tensors, pushed, replace(pushed.detections, boxes=pushed.detections.boxes - pushed.origin)
            )
        elif self._own:
            found = self._own.find(as_rgb(pushed.view, pushed.format), pushed.whole, self._weakest)
            yield from self._accept(tensors, pushed, check_detections(found, len(self.labels)))
        elif self._canvas:
            tensors["detector_pixels"], _ = self._canvas.draw(
                as_rgb(pushed.view, pushed.format), pushed.whole
            )
            yield "detect.pixels", tensors
            del tensors["detector_pixels"]
        else:
            tensors["image"] = pushed.view
            yield f"detect.{pushed.format}", tensors
        cut(tensors, FOUND, bucket(int(tensors["count"][0, 0]), self._backend))

    @property
    def _weakest(self) -> float:
        return WEAKEST * self._options.min_score

    def _accept(self, tensors: Tensors, pushed: Pushed, found: Detections) -> Calls:
        """found: in pixels of the view."""
        scores, classes = found.scores, found.class_ids
        best = np.argsort(-scores, kind="stable")
        if self._slots:
            best, classes = best[scores[best] >= self._weakest], classes.copy()
            classes[best] = self._slots.assign(classes[best], self._options.wanted)
            best = best[classes[best] >= 0]
        if self._own:  # the graphs' thresholds were set for the bundle's detector, so take on its scale
            own = float(np.float32(self._options.min_score).clip(1e-3, 1 - 1e-3))
            scores = np.interp(scores, (0, own, 1), (0, self._manifest.detector.min_score, 1)).astype(
                np.float32
            )
        best = best[: self._manifest.axes["found"].most]
        columns: list[np.ndarray] = [found.boxes / pushed.scale, scores, classes]
        for name, values in zip(FOUND, columns, strict=True):
            tensors[name] = np.zeros((1, bucket(len(best), self._backend), *values.shape[1:]), values.dtype)
            tensors[name][0, : len(best)] = values[best]
        yield ("select" if self._options.anchors is None else "accept"), tensors
