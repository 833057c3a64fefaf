import dataclasses
import hashlib
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from tubelet.bundles.cache import checksum, fetch, place
from tubelet.detectors.detr import DETR_R50
from tubelet.errors import TubeletError

WEIGHTS = b"weights" * 1000
DETECTOR = dataclasses.replace(DETR_R50, checksum=hashlib.sha256(WEIGHTS).hexdigest())
FETCH = f"from tubelet.bundles.cache import *; from tubelet.bundles.manifest import *; fetch({DETECTOR!r})"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server = self.server
        server.requests.append(self)
        status = server.statuses.pop(0) if len(server.statuses) > 1 else server.statuses[0]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(206 if start else status)
        self.send_header("Content-Length", str(len(WEIGHTS) - start if status == 200 else 0))
        self.send_header("ETag", DETECTOR.checksum)
        self.send_header("X-Repo-Commit", DETECTOR.revision)
        self.end_headers()
        return server.body[start:][: server.most] if status == 200 else b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.body, server.statuses, server.most = [], WEIGHTS, [200], None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TUBELET_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_TOKEN", "hf_made_up")
        for name in ("HF_HUB_OFFLINE", "TUBELET_HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # between tries
        yield server
        server.shutdown()


def test_fetched_once_at_the_pinned_revision_with_no_token_and_nothing_of_this_machine(hub):
    assert fetch(DETECTOR).read_bytes() == WEIGHTS
    assert fetch(DETECTOR).read_bytes() == WEIGHTS
    assert [request.command for request in hub.requests] == ["HEAD", "GET"]
    for request in hub.requests:
        assert request.path == f"/{DETECTOR.name}/resolve/{DETECTOR.revision}/model.safetensors"
        assert (request.headers["User-Agent"], request.headers["Authorization"]) == ("tubelet", None)


def test_a_token_is_sent_if_it_is_given_for_this(hub, monkeypatch):
    monkeypatch.setenv("TUBELET_HF_TOKEN", "hf_mirror")
    fetch(DETECTOR)
    assert {request.headers["Authorization"] for request in hub.requests} == {"Bearer hf_mirror"}


def test_a_busy_server_is_asked_again_and_a_cut_download_goes_on(hub):
    hub.statuses, hub.most = [503, 429, 200], 4000
    assert fetch(DETECTOR).read_bytes() == WEIGHTS
    assert hub.requests[-1].headers["Range"] == "bytes=4000-"


@pytest.mark.parametrize("name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_a_timeout_that_means_never_is_no_error(hub, monkeypatch, name):
    monkeypatch.setattr(constants, name, 10**12)
    assert fetch(DETECTOR).read_bytes() == WEIGHTS
    assert getattr(constants, name) == 10**12


def test_a_cached_file_needs_no_hub_client(hub):
    fetch(DETECTOR)
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['huggingface_hub'] = None; {FETCH}"], check=True
    )


def test_a_graph_is_placed_beside_a_copy_of_weights_in_a_folder_that_cannot_be_written(hub, tmp_path):
    weights, graph = fetch(DETECTOR), tmp_path / "a.onnx"
    graph.write_bytes(b"graph")
    weights.with_name("copy.partial").mkdir()  # permissions would not stop root
    placed = place(graph, checksum(graph), weights)
    assert (placed.read_bytes(), placed.with_name(weights.name).read_bytes()) == (b"graph", WEIGHTS)
    assert placed.parent != weights.parent


def test_a_damaged_copy_is_fetched_again(hub):
    fetch(DETECTOR).write_bytes(WEIGHTS[:-1])
    assert fetch(DETECTOR).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (200, "pinned checksum"),
        (401, "HTTP 401: access is refused.*TUBELET_HF_TOKEN"),
        (404, "HTTP 404"),
        (429, "HTTP 429: too many requests.*try again later"),
        (503, "HTTP 503: the server is unavailable.*try again later"),
    ],
)
def test_a_bad_download_names_its_cause_and_is_not_kept(hub, tmp_path, status, message):
    hub.statuses, hub.body = [status], WEIGHTS[::-1]
    with pytest.raises(TubeletError, match=message):
        fetch(DETECTOR)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"lock"}


def test_no_network_names_the_cause_and_the_way_out(hub, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(TubeletError, match=r"cannot be downloaded \(.*refused.*tubelet export"):
            fetch(DETECTOR)


def test_offline_mode_makes_no_request(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TubeletError, match="HF_HUB_OFFLINE is set"):
        fetch(DETECTOR)
    assert not hub.requests


def test_an_unusable_cache_names_the_setting(hub, tmp_path):
    (tmp_path / "detectors").touch()
    with pytest.raises(TubeletError, match="set TUBELET_CACHE"):
        fetch(DETECTOR)


def test_two_processes_download_once(hub):
    processes = [subprocess.Popen([sys.executable, "-c", FETCH]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert [request.command for request in hub.requests] == ["HEAD", "GET"]
