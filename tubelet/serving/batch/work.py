"""Tracks one video of a job."""

import contextlib
import tempfile
from pathlib import Path

from tubelet.api import track
from tubelet.engine.engine import Engine
from tubelet.errors import TubeletError
from tubelet.media.outputs import Outputs
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError
from tubelet.serving.batch.folder import cause
from tubelet.serving.batch.job import Job, Outcome
from tubelet.serving.batch.listing import Video
from tubelet.serving.batch.receipts import deliver


def open_engine(job: Job, **more: int) -> Engine:
    """Raises what would fail every video alike: a bad option, a missing model."""
    engine = Engine(**{**job.engine, **more})
    engine.stream(**job.tracking)
    return engine


def process(job: Job, video: Video, engine: Engine, scratch: str | None = None) -> Outcome:
    """Whatever goes wrong is this video's failure. scratch: where temporary files go."""
    try:
        with tempfile.TemporaryDirectory(prefix="tubelet-", dir=scratch) as temporary:
            path = job.source.fetch(video.name, Path(temporary))
            files = [Path(temporary, f"result{suffix}") for suffix in job.formats]
            outcome = _track(job, video, engine, path, files)
            if not outcome.failure:
                deliver(job, video, outcome, files)
            return outcome
    except Exception as error:
        kind = "" if isinstance(error, TubeletError) else f"{type(error).__name__}: "
        return Outcome(video.name, failure=kind + cause(error))


def _track(job: Job, video: Video, engine: Engine, path: Path, files: list[Path]) -> Outcome:
    frames, damage = 0, None
    try:
        source = open_source(path)
        with (
            Outputs(files, source) as outputs,
            contextlib.closing(track(source, engine=engine, **job.tracking)) as run,
        ):
            try:
                for frame in run:
                    outputs.write(frame)
                    frames += 1
            except DamagedVideoError as error:
                damage = str(error).removeprefix(f"{path}: ")
    except TubeletError as error:
        return Outcome(video.name, failure=str(error).removeprefix(f"{path}: "))
    return Outcome(video.name, frames, damage=damage)
