"""Takes a run to its end at the terminal: progress bar, Ctrl-C, closing summary."""

import contextlib
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from tubelet.cli.status import Status
from tubelet.frame import Frame
from tubelet.media.outputs import Outputs
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError, Source
from tubelet.video import Run


@dataclass
class Tally:
    frames: int = 0
    keyframes: int = 0
    ended: Counter[str] = field(default_factory=Counter)
    labels: dict[int, str] = field(default_factory=dict)  # the latest label of each track still going

    def add(self, frame: Frame) -> None:
        self.frames += 1
        self.keyframes += bool(frame.keyframe)
        self.labels.update(zip(frame.ids.tolist(), frame.labels.tolist(), strict=True))
        self.ended.update(
            self.labels.pop(track) for track in frame.ended_ids.tolist() if track in self.labels
        )

    def tracks(self) -> str:
        counts = self.ended + Counter(self.labels.values())
        return ", ".join(f"{count} {label}" for label, count in counts.most_common()) or "none"


def run_to_files(
    name: str, start: Callable[[Source], Run], paths: Sequence[Path], inputs: Sequence[Path] = ()
) -> Status:
    """The source and the outputs are checked before `start` loads any model."""
    source, tally, damage = open_source(name), Tally(), None
    with contextlib.ExitStack() as signals, Outputs(paths, source, inputs=inputs) as outputs:
        run = start(source)
        received = signals.enter_context(_stop_on_signal(run))  # stays while the outputs are finished
        began = time.perf_counter()
        with (
            contextlib.closing(run),
            tqdm(total=source.length, unit="frame", disable=None, leave=False) as bar,
        ):
            try:
                for frame in run:
                    outputs.write(frame)
                    tally.add(frame)
                    bar.update()
            except DamagedVideoError as error:
                damage = error
    seconds = time.perf_counter() - began

    backend = run.engine.backend
    print(
        f"{tally.frames} frames, {tally.keyframes} keyframes, {tally.frames / seconds:.1f} frames a second "
        f"({backend.name}, {backend.precision})\nTracks: {tally.tracks()}"
    )
    for note in _notes(run, tally, whole=not received and not damage):
        print(f"Note: {note}")
    if not paths:
        print("Nothing written: add -o tracks.jsonl or -o drawn.mp4")
    elif tally.frames:
        print("Wrote", ", ".join(map(repr, map(str, paths))))
    sys.stdout.flush()
    if damage:
        print(f"tubelet: {damage}", file=sys.stderr)
    if received:
        print(f"tubelet: interrupted after {tally.frames} frames", file=sys.stderr)
    return Status.INTERRUPTED if received else Status.DAMAGED if damage else Status.DONE


def _notes(run: Run, tally: Tally, *, whole: bool) -> Iterator[str]:
    source, detections = run.source, run.detections
    if source.resized:
        yield f"{source.resized} frames of another size were scaled to {source.width}x{source.height}"
    if detections and detections.ranked:
        yield "the detections have scores outside 0 to 1, so they were rescaled by rank"
    if detections and whole and detections.length > tally.frames:
        yield f"the detections go on for {detections.length} frames; are they from another video?"


@contextlib.contextmanager
def _stop_on_signal(run: Run) -> Iterator[list[float]]:
    """Ctrl-C ends the run between two frames, so that the files stay valid. Another, later on, aborts."""
    received: list[float] = []

    def stop(*_: object) -> None:
        received.append(time.monotonic())
        if received[-1] - received[0] > 1:  # not sooner: `timeout` and other launchers signal twice
            raise KeyboardInterrupt
        run.stop()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
