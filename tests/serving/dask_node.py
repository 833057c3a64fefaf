"""python -m tests.serving.dask_node scheduler|worker FOLDER: a process of a cluster on 127.0.0.1.

A worker notes each engine that it opens and each result that it delivers. The first to get to the third frame
of a video called long.mp4 notes its process id, and stands still there until the file `resume` exists.
"""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

from distributed import Scheduler, Worker

from tests.serving import staged
from tubelet.serving.batch import work, worker

role, folder = sys.argv[1], Path(sys.argv[2])


def noted(function, log, describe):
    def wrapper(*arguments, **options):
        with (folder / log).open("a") as file:
            print(describe(*arguments), file=file)
        return function(*arguments, **options)

    return wrapper


class Stalling(work.Outputs):
    def write(self, frame):
        super().write(frame)
        if frame.index == 2 and self._source.name.endswith("long.mp4"):
            with contextlib.suppress(FileExistsError):
                (folder / "stalled").symlink_to(str(os.getpid()))
                staged.wait_for((folder / "resume").exists)


async def run():
    staged.install()
    work.Outputs = Stalling
    work.deliver = noted(work.deliver, "delivered", lambda job, video, *_: video.name)
    worker.open_engine = noted(worker.open_engine, "engines", lambda job: os.getpid())
    common = {
        "host": "127.0.0.1",
        "port": 0,
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
        "scheduler_file": str(folder / "scheduler.json"),
    }
    if role == "scheduler":
        node = Scheduler(**common)
    else:
        node = Worker(nthreads=1, local_directory=str(folder), **common)
    async with node:
        await node.finished()


asyncio.run(run())
