import contextlib
import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE
from types import SimpleNamespace

import dask
import pytest
from distributed import Client, KilledWorker

from tests.serving.staged import COMMAND, PATIENCE, clip, wait_for
from tubelet.errors import TubeletError
from tubelet.serving.batch import cluster, worker
from tubelet.serving.batch.job import Outcome
from tubelet.serving.batch.listing import Video
from tubelet.serving.batch.run import Batch

# A job in the background inherits that Ctrl-C is ignored.
AT_A_TERMINAL = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "


@pytest.fixture
def start_cluster(tmp_path, spawn):
    """Starts a cluster, and `tubelet batch` on it. Gives a client, the workers and that command."""

    def address():
        with contextlib.suppress(OSError, ValueError):
            return json.loads((tmp_path / "scheduler.json").read_text())["address"]

    def start(count):
        _, *workers = (
            spawn(sys.executable, "-m", "tests.serving.dask_node", role, tmp_path)
            for role in ("scheduler", *["worker"] * count)
        )
        client = stack.enter_context(Client(wait_for(address), set_as_default=False))
        client.wait_for_workers(count, PATIENCE)
        arguments = tmp_path / "in", "-o", tmp_path / "out", "--backend", "cpu", "--scheduler", address()
        batch = spawn(
            sys.executable, "-c", AT_A_TERMINAL + COMMAND, "batch", *arguments, stdout=PIPE, text=True
        )
        return client, workers, batch

    with contextlib.ExitStack() as stack:
        yield start


def test_ctrl_c_stops_the_workers_in_mid_video(tmp_path, start_cluster):
    for name in ("a/long.mp4", "b/long.mp4", "c/long.mp4"):
        clip(tmp_path / "in" / name)
    client, _, batch = start_cluster(1)

    def tasks():
        (states,) = client.run(
            lambda dask_worker: [t.state for t in dask_worker.state.tasks.values()]
        ).values()
        return states

    wait_for((tmp_path / "stalled").is_symlink)
    batch.send_signal(signal.SIGINT)
    assert batch.wait(PATIENCE) == 130
    wait_for(lambda: tasks() == ["cancelled"])
    (tmp_path / "resume").touch()
    wait_for(lambda: not tasks())
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]


def test_a_worker_killed_in_mid_video_loses_and_doubles_nothing(tmp_path, start_cluster, alone):
    names = ["a.mp4", "b/a.mp4", "b/long.mp4", "c.mp4", "d.mp4", "e.mp4"]
    expected = {name: alone(clip(tmp_path / "in" / name, 4 * start)) for start, name in enumerate(names)}
    (tmp_path / "in/bad.mp4").write_text("rubbish")
    _, workers, batch = start_cluster(2)

    wait_for((tmp_path / "stalled").is_symlink)
    assert not (tmp_path / "out/b/long.mp4.jsonl").exists()
    (victim,) = (each for each in workers if str(each.pid) == (tmp_path / "stalled").readlink().name)
    victim.kill()

    summary = batch.communicate(timeout=PATIENCE)[0]
    assert summary.startswith("7 videos: 6 tracked, 0 already done, 1 failed\n36 frames")
    assert "Failed: 'bad.mp4': not a video file" in summary
    files = {
        path for path in (tmp_path / "out").rglob("*") if path.is_file() and "receipts" not in path.parts
    }
    assert files == {tmp_path / f"out/{name}.jsonl" for name in names}
    assert {name: (tmp_path / f"out/{name}.jsonl").read_text() for name in names} == expected
    assert sorted((tmp_path / "delivered").read_text().split()) == names
    assert sorted((tmp_path / "engines").read_text().split()) == sorted(str(each.pid) for each in workers)


def test_a_video_that_kills_workers_takes_no_other_with_it(monkeypatch):
    """Dask gives up on all the videos that were waiting on the workers that died."""

    def submit(function, videos, key, job):
        def result(video):
            if any(each.name == "deadly" for each in videos):
                raise KilledWorker(video.name, None, 3)
            return Outcome(video.name, 1)

        return [
            SimpleNamespace(key=k, result=lambda v=v: result(v), release=list)
            for k, v in zip(key, videos, strict=True)
        ]

    class Dying(contextlib.AbstractContextManager):
        loop, map, nthreads = None, staticmethod(submit), staticmethod(lambda: {"worker": 1})

        def __exit__(self, *error):
            pass

    monkeypatch.setattr(cluster, "Client", lambda *address, **options: Dying())
    monkeypatch.setattr(cluster, "as_completed", lambda futures, loop: futures)
    outcomes = cluster.run_on_cluster(None, [Video("deadly", {}), Video("good", {})], "address")
    assert list(outcomes) == [Outcome("deadly", failure=cluster.KILLED), Outcome("good", 1)]


@pytest.fixture
def batch(tmp_path):
    clip(tmp_path / "in/a.mp4")
    return Batch(str(tmp_path / "in"), str(tmp_path / "out"), ["jsonl"], {"mode": "clip"}, {})


def test_a_missing_scheduler_is_one_line(batch):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TubeletError, match="no Dask scheduler answers"):
            list(batch.run(f"tcp://127.0.0.1:{closed.getsockname()[1]}"))


def test_workers_of_one_host_take_different_gpus_and_open_one_engine(batch, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "gpu_names", lambda: ["first", "second", "third"])
    monkeypatch.setattr(worker, "open_engine", lambda job, **options: options)
    monkeypatch.setattr(worker, "_engines", {})
    place, lock = worker.claim_place(tmp_path)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(worker._engine, [batch.job] * 2, [tmp_path] * 2)
    assert (place, first["device"]) == (0, 1)
    assert first is second
    lock.release()
    assert worker.claim_place(tmp_path)[0] == 0  # a dead worker's GPU goes to the next that starts


def test_a_worker_with_another_version_refuses_the_job(batch, tmp_path, monkeypatch):
    monkeypatch.setattr("tubelet.serving.batch.job.version", lambda name: "another")
    with pytest.raises(TubeletError, match="is not the client's"):
        worker._engine(batch.job, tmp_path)
