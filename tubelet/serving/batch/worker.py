"""What runs on a Dask worker: one engine for the process, on a GPU of its own."""

import functools
import itertools
import socket
import threading
from dataclasses import replace
from pathlib import Path

from distributed import get_worker
from filelock import BaseFileLock, FileLock, Timeout

from tubelet.engine.backends.probes import gpu_names
from tubelet.engine.engine import Engine
from tubelet.errors import TubeletError
from tubelet.serving.batch.job import Job, Outcome, digest_settings
from tubelet.serving.batch.listing import Video
from tubelet.serving.batch.results import finished
from tubelet.serving.batch.work import open_engine, process

_opening = threading.Lock()
_engines: dict[tuple[str, int | None], Engine] = {}  # the latest job's alone


def work_on(video: Video, job: Job) -> Outcome:
    if earlier := finished(job, video):  # by a worker that died before it could say so
        return replace(earlier, skipped=False)
    worker = get_worker()
    try:
        engine = _engine(job, Path(worker.local_directory).parent)
    except TubeletError as error:
        raise TubeletError(f"worker {worker.address}: {error}") from None
    # Dask cannot stop a thread. It only marks the task, once its client has left or been killed.
    task = worker.state.tasks[worker.get_current_task()]
    scratch = worker.local_directory  # Dask clears a dead worker's
    return process(job, video, engine, scratch, lambda: task.state == "cancelled")


def claim_place(folder: Path) -> tuple[int, BaseFileLock]:
    """The lowest number that no living worker of this host holds, and the lock that holds it."""
    for place in itertools.count():
        lock = FileLock(folder / f"tubelet-{socket.gethostname()}-{place}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
            break
        except Timeout:
            continue
    return place, lock


_own_place = functools.cache(claim_place)


def _engine(job: Job, shared_folder: Path) -> Engine:
    key = job.settings, job.engine.get("threads")
    with _opening:
        if key not in _engines:
            if digest_settings(job.tracking, job.engine, job.counting) != job.settings:
                raise TubeletError(
                    "its Tubelet, bundle or detector is not the client's; install the same on both"
                )
            _engines.clear()
            gpus = len(gpu_names())
            device = _own_place(shared_folder)[0] % gpus if gpus > 1 else 0
            # Dask gives a task one core, and runs a video on each of the worker's threads.
            _engines[key] = open_engine(job, device=device, threads=key[1] or 1)
        return _engines[key]
