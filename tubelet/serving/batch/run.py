"""A batch run from start to end."""

import contextlib
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tubelet.analytics.parsing import open_counter
from tubelet.errors import TubeletError
from tubelet.media.outputs import FORMATS
from tubelet.serving.batch.folder import Folder
from tubelet.serving.batch.job import Job, Outcome, digest_settings
from tubelet.serving.batch.listing import SUFFIXES, list_videos
from tubelet.serving.batch.results import finished, withdraw
from tubelet.serving.batch.work import open_engine, process
from tubelet.serving.scratch import clear_abandoned

FILES = ("bundle", "detector", "labels")
LOOKUPS = 16  # receipts read at once; in an object store each is a round trip


class Batch:
    """The constructor lists the videos, and loads no model."""

    def __init__(
        self,
        source: str,
        output: str,
        formats: Sequence[str],
        tracking: dict[str, Any],
        engine: dict[str, Any],
        counting: dict[str, Any] | None = None,
    ) -> None:
        """tracking, engine, counting: keywords of `Engine.stream`, `Engine` and `open_counter`."""
        counting = counting if counting and open_counter(**counting).shapes else {}
        folders = Folder.at(source), Folder.at(output)
        suffixes = tuple(dict.fromkeys(f".{name.lower().lstrip('.')}" for name in formats))
        for suffix in suffixes:
            if suffix not in FORMATS:
                known = ", ".join(name[1:] for name in FORMATS)
                raise TubeletError(f"format {suffix[1:]!r}: unknown; choose from {known}")
            if suffix in SUFFIXES and folders[0] == folders[1]:
                raise TubeletError(
                    f"{folders[1]}: drawn videos would be read as input; choose another output"
                )
        engine = {name: _located(value) if name in FILES else value for name, value in engine.items()}
        options = tracking, engine, counting
        self.job = Job(*folders, suffixes, *options, digest_settings(*options))
        self.listing = list_videos(*folders)

    def __len__(self) -> int:
        return len(self.listing.videos) + len(self.listing.unreadable)

    def run(self, scheduler: str | None = None) -> Generator[Outcome, None, None]:
        """One outcome for each video, in this process unless a Dask scheduler's address is given."""
        clear_abandoned()
        self.job.output.clear_drafts()
        try:
            with contextlib.closing(self._outcomes(scheduler)) as outcomes:
                for outcome in outcomes:
                    yield withdraw(self.job, outcome) if outcome.failure else outcome
        finally:
            self.job.output.clear_drafts()

    def _outcomes(self, scheduler: str | None) -> Generator[Outcome, None, None]:
        job, waiting = self.job, []
        for name, why in self.listing.unreadable.items():
            yield Outcome(name, failure=why)
        with ThreadPoolExecutor(LOOKUPS) as pool:
            earlier = list(pool.map(partial(finished, job), self.listing.videos))
        for video, outcome in zip(self.listing.videos, earlier, strict=True):
            if outcome:
                yield outcome
            else:
                waiting.append(video)
        if not waiting:
            return
        job.output.check_writable()
        if scheduler:
            from tubelet.serving.batch.cluster import run_on_cluster

            yield from run_on_cluster(job, waiting, scheduler)
        else:
            engine = open_engine(job)
            for video in waiting:
                yield process(job, video, engine)


def _located(value: Any) -> Any:
    """A name that is a local file's becomes its absolute path, since a worker has another working folder."""
    if isinstance(value, str | Path) and (path := Path(value).expanduser()).exists():
        return path.absolute()
    return value
