import contextlib
import copy
import logging
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.serving import staged
from tests.serving.servers import running
from tubelet import Engine, track
from tubelet.media.outputs import Outputs
from tubelet.serving.server.settings import Limits, Settings


@pytest.fixture(scope="module")
def engine():
    """While it is in use, every engine of this process has the staged detector."""
    with pytest.MonkeyPatch.context() as patch:
        staged.install(patch.setattr)
        yield Engine(backend="cpu")


@pytest.fixture
def alone(engine, tmp_path_factory):
    """The .jsonl that `tubelet track` writes for a source."""

    def results(source, **options):
        path = tmp_path_factory.mktemp("alone") / "results.jsonl"
        run = track(source, engine=engine, **options)
        with Outputs([path], run.source) as outputs:
            for frame in run:
                outputs.write(frame)
        return path.read_text()

    return results


@pytest.fixture
def spawn():
    """Starts processes in the repository's root, and ends them after the test."""
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = subprocess.Popen(list(map(str, command)), cwd=Path(__file__).parents[2], **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def video(tmp_path):
    return staged.clip(tmp_path / "video.mp4", frames=12)


@pytest.fixture
def serve(engine, tmp_path, monkeypatch, caplog):
    """Starts servers. After the test they must have logged no error, and left no stream or file."""
    spool = tmp_path / "spool"
    spool.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    monkeypatch.setattr("tubelet.serving.server.server.LAST_WORDS", staged.PATIENCE)
    # The test's process holds much besides the server.
    monkeypatch.setattr("tubelet.serving.server.memory.resident_bytes", lambda: 0)
    monkeypatch.setattr("tubelet.serving.server.server.WARM_UP", [(64, 96, 3)])
    callers = []
    with contextlib.ExitStack() as stack:

        def start(token=None, origins=(), camera_hosts=(), camera_file=None, **limits):
            limits = Limits(**{"idle_seconds": 2 * staged.PATIENCE, **limits})
            settings = Settings("127.0.0.1", 0, token, origins, camera_hosts, limits, camera_file)
            callers.append(stack.enter_context(running(settings, lambda: copy.copy(engine))))
            staged.wait_for(lambda: callers[-1].get("/readyz").is_success)
            return callers[-1]

        yield start
    logged = caplog.get_records("call") + caplog.records
    assert not [record.getMessage() for record in logged if record.levelno >= logging.ERROR]
    assert not any(caller.server.service.slots for caller in callers)
    assert not list(spool.iterdir())
