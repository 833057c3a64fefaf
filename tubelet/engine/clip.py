"""A stream that holds frames until later keyframes have told what happened on them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tubelet.engine.detection_source import NOTHING
from tubelet.engine.stream import Stream, Wake
from tubelet.engine.work import Calls, Pushed, Tensors, Work
from tubelet.frame import Frame

TRACED = "traced_"  # starts the names of the detections' followers on their way back


class ClipStream(Stream):
    """Its window has an entry for each frame whose pixels were read. Other frames lie between entries."""

    mode = "clip"
    _programs = ("seed", "retrace", "associate.clip", "finish")

    def _clear(self) -> None:
        super()._clear()
        self._trails: list[NDArray[np.float32]] = []  # the window, in pieces
        self._held: list[list[Pushed]] = []  # by entry: its frame and those after it, until they are out
        self._steps: list[Tensors] = []  # what "retrace" reads of each step, back to the last keyframe
        self._newest: Pushed | None = None  # with its pixels, which the end of the video may need

    def _hold(self, pushed: Pushed) -> Pushed:
        self._newest = pushed = pushed.kept()
        held = pushed if self._options.images else replace(pushed, image=None, view=None)
        self._held[-1].append(held)
        return held

    def _skipped(self, pushed: Pushed) -> Work:
        yield from ()
        self._hold(pushed)
        return []

    def _answer(self, pushed: Pushed, stepped: bool) -> Work:
        self._enter(pushed, stepped)
        if pushed.keyframe:
            yield from self._close_gap(pushed)
            self._wake = Wake(*self._tensors["wake"][0].tolist())
        elif not self._wake.release:
            return []
        yield from self._report()
        return self._give_out(last=False)

    def _enter(self, pushed: Pushed, stepped: bool) -> None:
        self._held.append([])
        self._hold(pushed)
        self._trails.append(self._tensors["trail"])
        programs = self._manifest.programs
        names = set(programs["retrace"].inputs) & set(programs["clip.rgb"].outputs)
        step = {name: self._tensors[name] for name in names}
        self._steps = [*self._steps, step] if stepped else []

    def _finish(self) -> Work:
        if not (pushed := self._newest):
            return []
        if not self._held[-1][-1].keyframe:
            if len(self._held[-1]) > 1:
                self._held[-1].pop()
                yield from self._read(self._tensors, pushed, step=True)
                self._enter(pushed, stepped=True)
            elif not self._steps:  # only the motion check has seen it
                self._held.pop()
                self._trails[-1] = self._trails[-1][:, :, :-1]
                yield from self._read(self._tensors, pushed, step=True)
                self._enter(pushed, stepped=True)
            detectable = pushed.offered and (self._options.detector or pushed.detections is not None)
            if detectable or not self._longest_wait:
                yield from self._close_gap(pushed if detectable else replace(pushed, detections=NOTHING))
            yield from self._report()
        return self._give_out(last=True)

    def _close_gap(self, pushed: Pushed) -> Calls:
        """Trace the keyframe's detections back to the last keyframe, and associate whole tubelets."""
        tensors, entries = self._tensors, len(self._held)
        yield from self._source.detect(tensors, pushed)
        self._held[-1][-1].keyframe, self._held[-1][-1].order = True, pushed.order
        yield "seed", tensors
        back = {
            name: tensors[name.replace(TRACED, "det_")] for name in self._manifest.programs["retrace"].inputs
        }
        backward = np.zeros((1, tensors["backward"].shape[1], entries, 5), np.float32)
        backward[:, :, -1:] = tensors["backward"]
        for age, step in enumerate(self._steps[-entries:][-2::-1], 1):
            back.update(step)
            yield "retrace", back
            backward[:, :, -1 - age] = back["backward"][:, :, 0]
        del self._steps[:-1]
        tensors["backward"], tensors["window"] = backward, np.concatenate(self._trails, 2)
        yield "associate.clip", tensors
        self._compact(tensors, "window")
        self._trails = [tensors["window"]]

    def _report(self) -> Calls:
        tensors = self._tensors
        tensors["window"] = np.concatenate(self._trails, 2)
        tensors["positions"] = np.array([self._positions()], np.float32)
        yield "finish", tensors

    def _give_out(self, *, last: bool) -> list[Frame]:
        """The frames still held are the last of those in the latest report."""
        tensors, held = self._tensors, sum(map(len, self._held))
        ready = len(self._held) if last else int(tensors["ready"][0, 0])
        done = [pushed for entry in self._held[:ready] for pushed in entry]
        frames = [
            self._frame(pushed, tensors["objects"][0, :, at], last and pushed is done[-1])
            for at, pushed in enumerate(done, -held)
        ]
        spent = max(ready - self._manifest.context, 0)
        self._held[:ready] = [[] for _ in range(ready - spent)]
        self._trails = [tensors["window"][:, :, spent:]]
        return frames

    def _positions(self) -> list[float]:
        """Where each held frame lies in the window: the number of its entry, and its way to the next."""
        positions: list[float] = []
        for number, (entry, after) in enumerate(zip(self._held, [*self._held[1:], None], strict=True)):
            if entry:
                start = entry[0].time
                span = max(after[0].time - start, 1e-6) if after else 1
                positions += [number] + [
                    number + min(max((each.time - start) / span, 0.01), 0.99) for each in entry[1:]
                ]
        return positions
