"""Takes a run to its end at the terminal: progress bar, signals, closing summary."""

import argparse
import contextlib
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from tubelet.analytics.counting import Counter, describe
from tubelet.analytics.parsing import open_counter
from tubelet.cli.status import Status
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.outputs import IncompleteOutputError, Outputs
from tubelet.media.preview import Preview
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError, Source

if TYPE_CHECKING:
    from tubelet.api import Run
    from tubelet.media.replay import Replay

Start = Callable[..., "Run | Replay"]  # takes the source, and `images`: whether anything reads the pixels
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@dataclass
class _Tally:
    frames: int = 0
    keyframes: int = 0
    signals: list[float] = field(default_factory=list)  # when each came
    damage: DamagedVideoError | None = None
    failure: IncompleteOutputError | None = None


def run_to_files(args: argparse.Namespace, start: Start, inputs: Sequence[Path] = ()) -> Status:
    """args: from `add_video_options`. The source and outputs are checked before `start` loads a model."""
    counter = counter_of(args)
    source = open_source(
        _from_environment(args.source), timeout=args.timeout, camera=args.camera, fps=args.fps
    )
    return deliver(args, source, counter, outputs_of(args, source, counter, inputs), start)


def counter_of(args: argparse.Namespace) -> Counter:
    counter = open_counter(args.lines, args.zones, args.point)
    for name in ("events", "counts"):
        if getattr(args, name) and not counter.shapes:
            raise TubeletError(f"--{name}: there is nothing to count; add a --line or a --zone")
    return counter


def outputs_of(args: argparse.Namespace, source: Source, counter: Counter, inputs: Sequence[Path]) -> Outputs:
    """Also gives the source its part and its clock, which the outputs go by."""
    if args.start or args.end < math.inf:
        source.select(args.start, args.end)
    if args.start_time:
        if source.time_zone:
            raise TubeletError(f"--start-time: {source.name} has clock times of its own; leave it out")
        source.start_time = args.start_time
    for shape in counter.shapes:
        shape.check_inside(source.width, source.height)
    suffixes = {path.suffix.lower() for path in args.outputs}
    if args.interval and not (args.counts or ".html" in suffixes):
        raise TubeletError("--interval: only counts have one; add --counts FILE or -o report.html")
    if args.sample_rate and not (args.yolo or args.pictures or ".json" in suffixes):
        raise TubeletError("--sample-rate: only a data set has one; add --yolo, --pictures or -o FILE.json")
    names = "events", "tracks", "counts", "interval", "yolo", "pictures", "sample_rate"
    named = {name: getattr(args, name) for name in names}
    return Outputs(args.outputs, source, inputs=inputs, counter=counter, **named)


def deliver(
    args: argparse.Namespace, source: Source, counter: Counter, outputs: Outputs, start: Start
) -> Status:
    tally, run = _Tally(), None
    try:
        with contextlib.ExitStack() as stack:
            # Around the outputs, so that a signal while they are finished is heard too.
            stack.enter_context(_on_signals(tally.signals, lambda: run))
            stack.enter_context(logging_redirect_tqdm())  # or a warning would tear the bar
            stack.enter_context(outputs)
            preview = stack.enter_context(contextlib.closing(Preview(source, counter))) if args.show else None
            run = start(source, images=outputs.needs_images or args.show)
            stack.callback(run.close)
            if preview:
                preview.on_close(run.stop)
            began = time.perf_counter()
            _write_all(run, [outputs, *filter(None, [preview])], tally)
    except IncompleteOutputError as error:
        tally.failure = error
    assert run is not None
    print(
        *_summary(run, counter, outputs, tally, time.perf_counter() - began, args.show), sep="\n", flush=True
    )
    for problem in filter(None, (tally.damage, tally.failure)):
        print(f"tubelet: {problem}", file=sys.stderr)
    if tally.failure:
        return Status.INCOMPLETE
    if tally.signals and not source.live:  # a signal is how a camera's run is meant to end
        print(f"tubelet: interrupted after {tally.frames} frames", file=sys.stderr)
        return Status.INTERRUPTED
    return Status.DAMAGED if tally.damage else Status.DONE


def _write_all(run: "Run | Replay", writers: list[Any], tally: _Tally) -> None:
    source = run.source
    total = source.length and round(
        min(source.length, source.end * source.frame_rate) - source.start * source.frame_rate
    )
    with tqdm(total=total and max(total, 0), unit="frame", disable=None, leave=False) as bar:
        try:
            for frame in run:
                _place(frame, source, counted_from_start=run.engine is not None)
                for writer in writers:
                    writer.write(frame)
                tally.frames, tally.keyframes = tally.frames + 1, tally.keyframes + bool(frame.keyframe)
                bar.update()
        except DamagedVideoError as error:
            tally.damage = error


def _place(frame: Frame, source: Source, *, counted_from_start: bool) -> None:
    """Give it its number and time in the whole file, and its clock time, without converting its image."""
    if counted_from_start:
        vars(frame).update(index=frame.index + source.first_index, time=frame.time + source.first_time)
    if source.start_time and frame.wall_time is None:
        vars(frame)["wall_time"] = source.start_time.timestamp() + round(frame.time, 6)


def _summary(
    run: "Run | Replay", counter: Counter, outputs: Outputs, tally: _Tally, seconds: float, shown: bool
) -> Iterator[str]:
    source, frames = run.source, tally.frames
    how = f" ({run.engine.backend.name}, {run.engine.backend.precision})" if run.engine else ""
    yield f"{frames} frames, {tally.keyframes} keyframes, {frames / seconds:.1f} frames a second{how}"
    if source.live:
        gaps = f"{source.gaps} gaps ({source.gap_seconds:.1f} s in all)"
        yield f"Camera: {source.dropped} frames dropped, {gaps}"
    yield f"Tracks: {describe(outputs.labels)}"
    yield from counter.summary()
    yield from run.summary()
    if source.resized:
        yield f"Note: {source.resized} frames of another size were scaled to {source.width}x{source.height}"
    whole = not (tally.signals or tally.damage or shown or source.end < math.inf)
    if run.detections and whole and run.detections.length > source.first_index + frames:
        yield f"Note: the detections go on for {run.detections.length} frames; are they from another video?"
    if outputs.written:
        yield "Wrote " + ", ".join(map(repr, map(str, outputs.written)))
    elif frames and not (shown or counter.shapes or tally.failure):
        yield "Nothing written: add -o tracks.jsonl or -o drawn.mp4"


def _from_environment(source: str) -> str:
    """`env:NAME` keeps a camera's password off the command line, which other users can read."""
    if not source.startswith("env:") or os.path.lexists(source):
        return source
    if not (address := os.environ.get(source[4:], "").strip()):
        raise TubeletError(f"{source}: that environment variable is not set; set it to the camera's address")
    return address


@contextlib.contextmanager
def _on_signals(received: list[float], running: Callable[[], "Run | Replay | None"]) -> Iterator[None]:
    """Ctrl-C ends the run between two frames, so that the files stay valid. Another, later on, aborts."""

    def stop(*_: object) -> None:
        received.append(time.monotonic())
        # Not sooner: `timeout` and other launchers signal twice.
        if (run := running()) is None or received[-1] - received[0] > 1:
            raise KeyboardInterrupt
        run.stop()

    under_nohup = [n for n in STOP_SIGNALS[2:] if signal.getsignal(n) == signal.SIG_IGN]
    previous = {number: signal.signal(number, stop) for number in STOP_SIGNALS if number not in under_nohup}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
