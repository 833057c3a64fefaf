"""Takes a run to its end at the terminal: progress bar, Ctrl-C, closing summary."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from tubelet.analytics.counting import Counter, describe
from tubelet.api import Run
from tubelet.cli.status import Status
from tubelet.errors import TubeletError
from tubelet.media.outputs import Outputs
from tubelet.media.preview import Preview
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError, Source


def run_to_files(
    args: argparse.Namespace, start: Callable[[Source], Run], inputs: Sequence[Path] = ()
) -> Status:
    """args: from `add_video_options`. The source and outputs are checked before `start` loads a model."""
    counter = Counter(lines=_named(args.lines, "line"), zones=_named(args.zones, "zone"))
    if args.events and not counter.shapes:
        raise TubeletError("--events: there is nothing to count; add a --line or a --zone")
    source = open_source(args.source, timeout=args.timeout, camera=args.camera, fps=args.fps)
    for shape in counter.shapes:
        shape.check_inside(source.width, source.height)
    outputs = Outputs(
        args.outputs, source, inputs=inputs, counter=counter, events=args.events, tracks=args.tracks
    )
    frames, keyframes, damage = 0, 0, None
    with contextlib.ExitStack() as stack, outputs:
        preview = stack.enter_context(contextlib.closing(Preview(source, counter))) if args.show else None
        run = start(source)
        if preview:
            preview.on_close(run.stop)
        received = stack.enter_context(_stop_on_signal(run))  # stays while the outputs are finished
        began = time.perf_counter()
        with (
            contextlib.closing(run),
            logging_redirect_tqdm(),  # or a warning would tear the bar
            tqdm(total=source.length, unit="frame", disable=None, leave=False) as bar,
        ):
            try:
                for frame in run:
                    outputs.write(frame)
                    if preview:
                        preview.write(frame)
                    frames, keyframes = frames + 1, keyframes + bool(frame.keyframe)
                    bar.update()
            except DamagedVideoError as error:
                damage = error
    seconds = time.perf_counter() - began

    backend = run.engine.backend
    print(
        f"{frames} frames, {keyframes} keyframes, {frames / seconds:.1f} frames a second "
        f"({backend.name}, {backend.precision})"
    )
    if source.live:
        print(
            f"Camera: {source.dropped} frames dropped, {source.gaps} gaps ({source.gap_seconds:.1f} s in all)"
        )
    print(f"Tracks: {describe(outputs.labels)}", *counter.summary(), sep="\n")
    for note in _notes(run, frames, whole=not (received or damage or preview)):
        print(f"Note: {note}")
    paths = [*args.outputs, *filter(None, (args.events, args.tracks))]
    if not (paths or preview or counter.shapes):
        print("Nothing written: add -o tracks.jsonl or -o drawn.mp4")
    elif paths and frames:
        print("Wrote", ", ".join(map(repr, map(str, paths))))
    sys.stdout.flush()
    if damage:
        print(f"tubelet: {damage}", file=sys.stderr)
    if received and not source.live:  # a signal is how a camera's run is meant to end
        print(f"tubelet: interrupted after {frames} frames", file=sys.stderr)
        return Status.INTERRUPTED
    return Status.DAMAGED if damage else Status.DONE


def _named(shapes: list[tuple[str, list[float]]], kind: str) -> dict[str, list[float]]:
    named = {name or f"{kind} {number}": points for number, (name, points) in enumerate(shapes, 1)}
    if len(named) < len(shapes):
        raise TubeletError(f"--{kind}: two have the same name; give each its own")
    return named


def _notes(run: Run, frames: int, *, whole: bool) -> Iterator[str]:
    source, detections = run.source, run.detections
    if source.resized:
        yield f"{source.resized} frames of another size were scaled to {source.width}x{source.height}"
    if detections and not detections.length:
        yield "the detections file holds no boxes"
    if detections and whole and detections.length > frames:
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
