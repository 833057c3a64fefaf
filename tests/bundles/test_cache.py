import dataclasses
import hashlib
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tubelet.bundles.cache import fetch
from tubelet.detectors.detr import DETR_R50
from tubelet.errors import TubeletError

WEIGHTS = b"weights" * 1000
DETECTOR = dataclasses.replace(DETR_R50, checksum=hashlib.sha256(WEIGHTS).hexdigest())


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        time.sleep(self.server.delay)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.body, server.status, server.delay = [], WEIGHTS, 200, 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TUBELET_CACHE", str(tmp_path))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.shutdown()


def test_fetched_once_at_the_pinned_revision_with_a_progress_bar(hub, capsys):
    assert fetch(DETECTOR).read_bytes() == WEIGHTS
    assert "Fetching facebook/detr-resnet-50" in capsys.readouterr().err
    assert fetch(DETECTOR).read_bytes() == WEIGHTS
    [request] = hub.requests
    assert request.path == f"/{DETECTOR.name}/resolve/{DETECTOR.revision}/model.safetensors"
    assert set(request.headers) == {"Host", "User-Agent", "Accept-Encoding", "Connection"}


def test_a_damaged_copy_is_fetched_again(hub):
    fetch(DETECTOR).write_bytes(WEIGHTS[:-1])
    assert fetch(DETECTOR).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [(200, WEIGHTS[::-1], "pinned checksum"), (200, WEIGHTS[:9], "closed early"), (404, b"", "Not Found")],
    ids=["wrong", "cut", "missing"],
)
def test_a_bad_download_is_not_kept(hub, tmp_path, status, body, message):
    hub.status, hub.body = status, body
    with pytest.raises(TubeletError, match=message):
        fetch(DETECTOR)
    assert not list(tmp_path.rglob("detector.*"))


def test_no_network_names_the_cause_and_the_way_out(hub, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(TubeletError, match=r"cannot be downloaded \(.*refused.*tubelet export"):
            fetch(DETECTOR)


def test_offline_mode_makes_no_request(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(TubeletError, match="HF_HUB_OFFLINE is set"):
        fetch(DETECTOR)
    assert not hub.requests


def test_an_unusable_cache_names_the_setting(hub, tmp_path):
    (tmp_path / "detectors").touch()
    with pytest.raises(TubeletError, match="set TUBELET_CACHE"):
        fetch(DETECTOR)


def test_two_processes_download_once(hub):
    hub.delay = 1
    script = "from tubelet.bundles.cache import *; from tubelet.bundles.manifest import *; "
    processes = [subprocess.Popen([sys.executable, "-c", f"{script}fetch({DETECTOR!r})"]) for _ in range(2)]
    assert [process.wait(30) for process in processes] == [0, 0]
    assert len(hub.requests) == 1
