"""Tracks one video of a job."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tubelet.analytics.counting import Counter
from tubelet.analytics.parsing import open_counter
from tubelet.api import track
from tubelet.engine.engine import Engine
from tubelet.errors import TubeletError
from tubelet.media.outputs import Outputs
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError, Source
from tubelet.media.writers import RecordWriter
from tubelet.serving.batch.folder import cause
from tubelet.serving.batch.job import COUNTS, EVENTS, Job, Outcome
from tubelet.serving.batch.listing import Video
from tubelet.serving.batch.results import RESULT, check_free, deliver
from tubelet.serving.counting import counts_of
from tubelet.serving.scratch import scratch_folder


@dataclass
class Count:
    name: str  # of the line or zone
    event: str
    label: str
    count: int
    seconds: float | None  # for exits, the time spent inside in all


def open_engine(job: Job, **more: int) -> Engine:
    """Raises what would fail every video alike: a bad option, a missing model."""
    engine = Engine(**{**job.engine, **more})
    engine.stream(**job.tracking)
    return engine


def process(
    job: Job, video: Video, engine: Engine, scratch: str | None = None, cancelled: Callable[[], bool] = bool
) -> Outcome:
    """Whatever goes wrong is this video's failure.

    scratch: where temporary files go; cancelled: asked after each frame.
    """
    try:
        check_free(job, video)
        with scratch_folder(scratch) as folder:
            outcome = _track(job, video, engine, folder, cancelled)
            return outcome if outcome.failure else deliver(job, video, outcome, folder)
    except Exception as error:
        kind = "" if isinstance(error, TubeletError) else f"{type(error).__name__}: "
        return Outcome(video.name, failure=kind + cause(error))


def _track(job: Job, video: Video, engine: Engine, folder: Path, cancelled: Callable[[], bool]) -> Outcome:
    path, files = job.source.fetch(video.name, folder), [folder / (RESULT + end) for end in job.formats]
    frames, damage, counter = 0, None, open_counter(**job.counting)
    events = folder / (RESULT + EVENTS) if job.counting else None
    try:
        source = open_source(path)
        for shape in counter.shapes:
            shape.check_inside(source.width, source.height)
        with (
            Outputs(files, source, counter=counter, events=events) as outputs,
            contextlib.closing(
                track(source, engine=engine, images=outputs.needs_images, **job.tracking)
            ) as run,
        ):
            try:
                for frame in run:
                    outputs.write(frame)
                    frames += 1
                    if cancelled():
                        raise TubeletError("the run was stopped")
            except DamagedVideoError as error:
                damage = str(error).removeprefix(f"{path}: ")
    except TubeletError as error:
        return Outcome(video.name, failure=str(error).removeprefix(f"{path}: "))
    if job.counting:
        _write_counts(folder / (RESULT + COUNTS), source, counter)
    return Outcome(video.name, frames, damage=damage, counts=counts_of(counter))


def _write_counts(path: Path, source: Source, counter: Counter) -> None:
    with contextlib.closing(RecordWriter(path, source, Count, True)) as table:
        for name, moves in counter.counts.items():
            for move, labels in moves.items():
                for label, count in labels.most_common():
                    seconds = counter.seconds[name][label] if move == "exit" else None
                    table.write(Count(name, move, label, count, seconds))
