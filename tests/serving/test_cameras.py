import itertools
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import av
import pytest
from fastapi import HTTPException

from tests.media.cameras import PASSWORD, publishing, rtsp_server, write_feed
from tests.media.clips import scene
from tests.serving.servers import was_called
from tests.serving.staged import PATIENCE, wait_for
from tubelet.errors import TubeletError
from tubelet.serving.server import cameras
from tubelet.serving.server.camera_hosts import CameraHosts
from tubelet.serving.server.service import STOPPING

LOCAL = ("127.0.0.1",)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    feed = write_feed(folder / "feed.mp4", [scene(index) for index in range(40)], 20)
    with rtsp_server(folder) as address, publishing(address, feed):
        yield address


def test_a_camera_is_attached_read_and_detached_while_the_server_runs(serve, url, caplog):
    server = serve(camera_hosts=LOCAL, subscribers=2, streams=1)
    attached = server.put("/v1/cameras/gate", json={"url": url, "every": 4})
    assert (attached.status_code, attached.json()["width"]) == (201, 96)
    assert server.put("/v1/cameras/gate", json={"url": url}).status_code == 409
    assert server.put("/v1/cameras/yard", json={"url": url}).status_code == 429
    results = "GET", "/v1/cameras/gate/results"
    with server.stream(*results) as staying:
        lines = staying.iter_lines()
        with server.stream(*results) as leaving:
            assert server.request(*results).status_code == 429
            seen = next(line for line in leaving.iter_lines() if json.loads(line)["objects"])
        wait_for(lambda: server.get("/v1/cameras").json()[0]["subscribers"] == 1)
        listed = server.get("/v1/cameras").text
        assert server.delete("/v1/cameras/gate").status_code == 204
        lines = list(lines)
    assert seen in lines
    assert all(json.loads(a)["frame"] < json.loads(b)["frame"] for a, b in itertools.pairwise(lines))
    assert server.get("/v1/cameras").json() == []
    assert server.request(*results).status_code == 404
    assert server.metric("tubelet_streams") == 0
    assert server.metric("tubelet_frames_total", kind="camera") >= len(lines)
    assert PASSWORD not in attached.text + listed + caplog.text + server.get("/metrics").text
    wait_for(lambda: not any(thread.name.startswith("tubelet-camera") for thread in threading.enumerate()))


def test_a_subscriber_that_does_not_read_loses_only_its_own_results(serve, url, monkeypatch):
    monkeypatch.setattr(cameras, "BACKLOG", 2)
    monkeypatch.setattr(
        cameras, "json_line", lambda frame: f'{{"frame":{frame.index}}}' + " " * 1_000_000 + "\n"
    )
    server = serve(camera_hosts=LOCAL)
    server.put("/v1/cameras/gate", json={"url": url})
    with server.raw("GET /v1/cameras/gate/results HTTP/1.1\nHost: localhost\n\n"):
        wait_for(lambda: server.metric("tubelet_drops_total", of="results"))
        with server.stream("GET", "/v1/cameras/gate/results") as reader:
            lines = reader.iter_lines()
            assert json.loads(next(lines))["frame"] > 0
            server.server.should_exit = True
            assert json.loads(list(lines)[-1]) == {"error": STOPPING}


def test_a_camera_that_cannot_be_used_is_not_attached(serve, url):
    server = serve(camera_hosts=LOCAL, frame_pixels=1000)
    for body, status, message in [
        ({"url": url.replace(PASSWORD, f"not-{PASSWORD}")}, 502, "the login was refused"),
        ({"url": url}, 413, "over the limit"),
        ({"url": url, "every": 0}, 400, "every 0"),
        ({"address": url}, 400, "body url: Field required"),
        ({"url": url * 1000}, 413, "the body is over the limit"),
    ]:
        answer = server.put("/v1/cameras/gate", json=body)
        assert answer.status_code == status
        assert message in answer.json()["error"]
        assert PASSWORD not in answer.text
    assert server.get("/v1/cameras").json() == []


def test_no_camera_is_opened_unless_its_host_is_allowed(serve):
    with socket.create_server(("127.0.0.1", 0)) as camera:
        body = {"url": f"rtsp://127.0.0.1:{camera.getsockname()[1]}/a"}
        assert serve().put("/v1/cameras/gate", json=body).status_code == 403
        assert not was_called(camera)


@pytest.mark.skipif(int(av.__version__.split(".")[0]) < 19, reason="older FFmpeg may follow RTSP redirects")
def test_an_allowed_camera_cannot_redirect_to_another(serve):
    with socket.create_server(("127.0.0.1", 0)) as camera, socket.create_server(("127.0.0.1", 0)) as other:
        allowed, elsewhere = (f"127.0.0.1:{each.getsockname()[1]}" for each in (camera, other))
        server = serve(camera_hosts=(allowed,))
        camera.settimeout(PATIENCE)
        with ThreadPoolExecutor(1) as client:
            answer = client.submit(server.put, "/v1/cameras/gate", json={"url": f"rtsp://{allowed}/a"})
            with camera.accept()[0] as connection, connection.makefile("rb") as request:
                assert b"\r\n" in request
                connection.sendall(
                    f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: rtsp://{elsewhere}/a\r\n\r\n".encode()
                )
                assert answer.result().status_code == 502
        assert not was_called(other)


@pytest.mark.parametrize(
    ("address", "error"),
    [
        ("rtsp://me:p%40ss@GATE.example:8554/a?channel=1&b=2", None),
        ("rtsp://yard.example/a", None),
        ("rtsps://192.0.2.7", None),
        ("rtsp://[2001:db8::1]:9/a", None),
        ("rtsp://yard.example:22/a", HTTPException),
        ("rtsp://gate.example.other.example/a", HTTPException),
        ("rtsp://gate.example@other.example/a", HTTPException),
        ("rtsp://198.51.100.7/a", HTTPException),
        ("rtsp://192.0.2.010/a", HTTPException),
        ("rtsp://gate.example#@other.example/a", TubeletError),
        ("rtsp://gate.example/@other.example/a", TubeletError),
        ("rtsp://gate.example/a\r\nHeader: 1", TubeletError),
        ("http://gate.example/a", TubeletError),
        ("video.mp4", TubeletError),
        ("0", TubeletError),
    ],
)
def test_which_addresses_are_allowed(address, error):
    """The check is of text alone, and opens nothing."""
    hosts = CameraHosts(["gate.example", "yard.example:554", "192.0.2.0/24", "2001:db8::/32"])
    if error is None:
        assert hosts.check(address) is None
    else:
        with pytest.raises(error, match=r"allowed camera|give rtsp://"):
            hosts.check(address)
