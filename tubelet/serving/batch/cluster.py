"""Hands a job's videos to a Dask cluster."""

import logging
import secrets
from collections.abc import Generator, Iterator, Sequence

from distributed import Client, KilledWorker, as_completed

from tubelet.errors import TubeletError
from tubelet.serving.batch.folder import cause
from tubelet.serving.batch.job import Job, Outcome
from tubelet.serving.batch.listing import Video
from tubelet.serving.batch.worker import work_on

KILLED = "each worker that took it died; give the workers more memory, or try it with `tubelet track`"

logger = logging.getLogger(__name__)


def run_on_cluster(job: Job, videos: Sequence[Video], scheduler: str) -> Generator[Outcome, None, None]:
    """Outcomes as they come. Dask gives the video of a worker that dies to another."""
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # what matters is raised too
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TubeletError(
            f"{scheduler}: no Dask scheduler answers ({cause(error)}); start one with `dask scheduler`"
        ) from None
    with client:
        if not client.nthreads():
            logger.warning("%s has no worker yet; waiting for `dask worker %s`", scheduler, scheduler)
        # Dask blames a death on all the videos that the worker held, so each suspect is tried again alone.
        suspects = []
        for video, outcome in _gather(client, job, videos):
            if outcome is None:
                suspects.append(video)
            else:
                yield outcome
        for video in suspects:
            ((_, outcome),) = _gather(client, job, [video])
            yield outcome or Outcome(video.name, failure=KILLED)


def _gather(client: Client, job: Job, videos: Sequence[Video]) -> Iterator[tuple[Video, Outcome | None]]:
    """None stands for a video that Dask has given up on."""
    run = secrets.token_hex(8)
    by_key = {f"tubelet-{run}-{number}": video for number, video in enumerate(videos)}
    for future in as_completed(client.map(work_on, videos, key=list(by_key), job=job), loop=client.loop):
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = None
        except TubeletError:
            raise
        except Exception as error:  # `work_on` lets no other error of a video out
            raise TubeletError(
                f"the cluster failed ({cause(error)}); check that the scheduler runs, and that it and the "
                "workers have this Tubelet, then run again to go on"
            ) from None
        future.release()  # or Dask would make it again if its worker died
        yield by_key[future.key], outcome
