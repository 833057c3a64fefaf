"""The server's life, from the command line to the drain."""

import copy
import http.client
import signal
import socket
import sys
import threading
from subprocess import PIPE

import pytest

from tests.media.clips import scene
from tests.serving.servers import TOKEN, Caller, encode, records, running, until_closed
from tests.serving.staged import COMMAND, PATIENCE, clip, wait_for
from tubelet.cli.main import main
from tubelet.serving.server.service import STOPPING
from tubelet.serving.server.settings import Settings


def test_sigterm_drains_the_real_command(spawn, tmp_path):
    """With the real detector, on two keyframes."""
    (tmp_path / "token").write_text(TOKEN + "\n")
    options = "--port", 0, "--token-file", tmp_path / "token", "--drain-seconds", PATIENCE
    options += "--idle-seconds", 2 * PATIENCE
    process = spawn(sys.executable, "-c", COMMAND, "serve", *options, stderr=PIPE, text=True)
    address = next(line for line in process.stderr if line.startswith("Listening on")).split()[2]
    assert address.startswith("http://127.0.0.1:")
    assert any(line.startswith("Ready") for line in process.stderr)
    body, login = clip(tmp_path / "a.mp4", frames=3).read_bytes(), {"Authorization": f"Bearer {TOKEN}"}
    upload = http.client.HTTPConnection(address.removeprefix("http://"), timeout=PATIENCE)
    with Caller(address) as server, server.socket("mode=clip", additional_headers=login) as websocket:
        server.headers.update(login)
        upload.request(
            "POST", "/v1/track?mode=live&every=9", body[:9], {"Content-Length": len(body), **login}
        )
        websocket.send(encode(scene()))
        wait_for(lambda: server.metric("tubelet_stage_seconds_count", stage="decode"))
        server.wait_for_streams(2)

        process.send_signal(signal.SIGTERM)
        (held, last), code = until_closed(websocket)
        assert (held["frame"], last, code) == (0, {"error": STOPPING}, 1012)
        assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert server.post("/v1/track", content=body).status_code == 503
        upload.send(body[9:])
        assert [frame["frame"] for frame in records(upload.getresponse().read())] == [0, 1, 2]
        upload.close()
    assert process.wait(PATIENCE) == 0
    assert process.stderr.read() == "Stopping; streams to finish: 2\n"


def test_an_upload_that_outlasts_the_drain_is_told(serve, tmp_path):
    server, long = serve(drain_seconds=0), clip(tmp_path / "long.mp4", frames=600)
    with server.stream("POST", "/v1/track?mode=live", content=long.read_bytes()) as answer:
        server.server.should_exit = True
        *frames, last = records(answer.read())
    assert last == {"error": STOPPING}
    assert [frame["frame"] for frame in frames] == list(range(len(frames)))


def test_a_stalled_client_cannot_keep_the_server_from_stopping(serve, monkeypatch):
    server = serve(drain_seconds=0)
    monkeypatch.setattr("tubelet.serving.server.server.LAST_WORDS", 0)
    with server.begin_upload(1000) as stalled:
        server.wait_for_streams(1)
        server.server.should_exit = True
        assert stalled.recv(1) == b""


def test_it_is_alive_but_not_ready_while_the_models_load(engine):
    loaded = threading.Event()
    with running(Settings(port=0), lambda: loaded.wait(PATIENCE) and copy.copy(engine)) as server:
        assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert "the models are loading" in server.post("/v1/track").json()["error"]
        loaded.set()
        assert wait_for(lambda: server.get("/readyz").json().get("backend")) == "cpu"


def test_sigterm_does_not_wait_for_models_that_are_slow_to_load(spawn):
    slow = "import time, tubelet.engine.engine as e; e.Engine.__init__ = lambda *_, **__: time.sleep(999); "
    process = spawn(sys.executable, "-c", slow + COMMAND, "serve", "--port", 0, stderr=PIPE, text=True)
    assert any(line.startswith("Listening on") for line in process.stderr)
    process.terminate()
    assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--host 0.0.0.0", "needs a token"),
        ("--host=", "needs a token"),
        ("--token-file short", "a token is 16 to 512"),
        ("--token-file empty", "holds no token"),
        ("--token-file gone", "cannot be read"),
        ("--allow-origin *", "such as https://app.example"),
        ("--allow-camera rtsp://me:secret@camera/1", "takes HOST, HOST:PORT or a network"),
        ("--port 0 --allow-camera gate --camera-file short", "short: not a list of cameras"),
        ("--port 0 --allow-camera gate --camera-file short/file", "cameras cannot be kept here"),
        ("--port 70000", "up to 65535"),
        ("", "Address already in use"),
        ("--port 0 --bundle gone", "not a bundle"),
    ],
)
def test_a_bad_start_is_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUBELET_TOKEN", raising=False)
    (tmp_path / "short").write_text("secret")
    (tmp_path / "empty").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1]), *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "secret" not in line
