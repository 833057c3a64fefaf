import asyncio
import itertools
import json
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import av
import pytest
from fastapi import HTTPException

from tests.media.cameras import PASSWORD, publishing, rtsp_server, write_feed
from tests.media.clips import scene
from tests.serving.servers import described, was_called
from tests.serving.staged import PATIENCE, wait_for
from tubelet.errors import TubeletError
from tubelet.serving.server import results, subscriptions
from tubelet.serving.server.camera_hosts import CameraHosts
from tubelet.serving.server.results import Result
from tubelet.serving.server.service import STOPPING
from tubelet.serving.server.settings import default_camera_file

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
    assert server.put("/v1/cameras/gate", json={"url": url, "every": 4}).status_code == 201
    reading = "GET", "/v1/cameras/gate/results"
    with server.stream(*reading) as staying:
        lines = staying.iter_lines()
        with server.stream(*reading) as leaving:
            assert server.request(*reading).status_code == 429
            seen = next(line for line in leaving.iter_lines() if json.loads(line)["objects"])
        wait_for(lambda: server.get("/v1/cameras").json()[0]["subscribers"] == 1)
        listed = server.get("/v1/cameras").text
        assert server.delete("/v1/cameras/gate").status_code == 204
        lines = list(lines)
    assert seen in lines
    assert all(json.loads(a)["frame"] < json.loads(b)["frame"] for a, b in itertools.pairwise(lines))
    assert server.get("/v1/cameras").json() == []
    assert server.request(*reading).status_code == 404
    assert server.metric("tubelet_streams") == 0
    assert server.metric("tubelet_frames_total", kind="camera") >= len(lines)
    assert PASSWORD not in attached.text + listed + caplog.text + server.get("/metrics").text
    wait_for(lambda: not any(thread.name.startswith("tubelet-camera") for thread in threading.enumerate()))


def test_a_subscriber_that_does_not_read_loses_only_its_own_results_and_is_told(serve, url, monkeypatch):
    json_line = results.json_line
    monkeypatch.setattr(subscriptions, "BACKLOG", 2)
    monkeypatch.setattr(results, "json_line", lambda frame: " " * 1_000_000 + json_line(frame))
    server = serve(camera_hosts=LOCAL)
    server.put("/v1/cameras/gate", json={"url": url})
    with server.stream("GET", "/v1/cameras/gate/results") as slow:
        server.wait_for_metric("tubelet_drops_total", of="results")
        with server.stream("GET", "/v1/cameras/gate/results") as reader:
            assert any('"objects"' in line for line in reader.iter_lines())
        server.server.should_exit = True
        *lines, last = described(serve(), "/v1/cameras/{name}/results", slow.read().decode())
    assert last == {"error": STOPPING}
    assert any("lost" in line for line in lines)
    spans = [
        (each["lost"]["first_frame"], each["lost"]["last_frame"]) if "lost" in each else (each["frame"],) * 2
        for each in lines
    ]
    assert all(before[1] + 1 == after[0] for before, after in itertools.pairwise(spans))


def test_a_loss_is_counted_to_the_event_and_the_last_lines_are_never_lost(monkeypatch):
    monkeypatch.setattr(subscriptions, "BACKLOG", 2)

    async def read():
        subscription = subscriptions.Subscription()
        for frame in range(10, 15):
            subscription.put(Result(f"{frame}\n", frame, frame % 2 * 3))
        subscription.end(["99\n"])
        return "".join([text async for text in subscription.lines()])

    lost = {"results": 3, "events": 3, "first_frame": 10, "last_frame": 12}
    assert list(map(json.loads, asyncio.run(read()).splitlines())) == [{"lost": lost}, 13, 14, 99]


def test_a_camera_counts_whether_or_not_anyone_reads(serve, url):
    server = serve(camera_hosts=LOCAL)
    server.put("/v1/cameras/gate", json={"url": url, "every": 2, "zone": ["floor=0,30,96,30,96,64,0,64"]})
    wait_for(lambda: server.get("/v1/cameras").json()[0]["counts"]["floor"]["enter"])
    with server.stream("GET", "/v1/cameras/gate/results") as reader:
        lines = reader.iter_lines()
        seen = next(line for line in lines if '"objects":[{' in line)
        server.delete("/v1/cameras/gate")
        lines = described(server, "/v1/cameras/{name}/results", "\n".join([seen, *lines]))
    counts = lines[-1]["counts"]["floor"]
    assert counts["enter"] == counts["exit"] != {}
    assert all(event["wall_time"] for line in lines for event in line.get("events", ()))


def test_cameras_are_remembered_in_a_private_file_until_they_are_detached(serve, url, tmp_path, caplog):
    settings = {"camera_hosts": LOCAL, "camera_file": (file := tmp_path / "state/cameras.json")}
    server = serve(**settings)
    gate = server.put("/v1/cameras/gate", json={"url": url, "every": 4, "line": ["40,0,40,64"]}).json()
    server.put("/v1/cameras/yard", json={"url": url})
    server.put("/v1/cameras/wrong", json={"url": url.replace(PASSWORD, "wrong")})
    server.delete("/v1/cameras/yard")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]
    with pytest.raises(TubeletError, match="another server keeps its cameras here"):
        serve(**settings)
    server.stop()

    server = serve(**settings)
    (again,) = wait_for(lambda: [each for each in server.get("/v1/cameras").json() if each["frames"]])
    assert (again["name"], again["options"], again["error"]) == ("gate", gate["options"], None)
    assert len(server.get("/v1/cameras").json()) == 1
    assert PASSWORD not in server.get("/v1/cameras").text + caplog.text
    server.delete("/v1/cameras/gate")
    assert json.loads(file.read_text()) == {}


def test_a_remembered_camera_is_tried_until_it_can_be_tracked(serve, url, tmp_path, caplog):
    (file := tmp_path / "cameras.json").write_text(json.dumps({"gate": {"url": url}, "yard": {"url": url}}))
    server = serve(camera_hosts=LOCAL, camera_file=file, streams=1)

    def listed(key):
        return [each for each in server.get("/v1/cameras").json() if each[key]]

    (tracked,), (waiting,) = wait_for(lambda: listed("frames")), wait_for(lambda: listed("error"))
    assert "streams are in use" in waiting["error"]
    with server.stream("GET", f"/v1/cameras/{waiting['name']}/results") as reader:
        server.delete(f"/v1/cameras/{tracked['name']}")
        assert json.loads(next(reader.iter_lines()))["frame"] == 0
    assert not listed("error")
    assert PASSWORD not in caplog.text


def test_a_remembered_camera_is_not_opened_once_its_host_is_no_longer_allowed(serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as camera:
        cameras = {"gate": {"url": f"rtsp://127.0.0.1:{camera.getsockname()[1]}/a"}}
        (file := tmp_path / "cameras.json").write_text(json.dumps(cameras))
        server = serve(camera_hosts=("gate.example",), camera_file=file)
        assert "not an allowed camera" in wait_for(lambda: server.get("/v1/cameras").json()[0]["error"])
        assert not was_called(camera)
    assert json.loads(file.read_text()) == cameras


def test_a_camera_that_cannot_be_remembered_is_not_attached(serve, url, tmp_path):
    server = serve(camera_hosts=LOCAL, camera_file=tmp_path / "cameras.json")
    (tmp_path / "cameras.json.part").mkdir()
    assert server.put("/v1/cameras/gate", json={"url": url}).status_code == 507
    assert (server.get("/v1/cameras").json(), server.metric("tubelet_streams")) == ([], 0)


def test_each_port_has_a_camera_file_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert (default_camera_file(8001), default_camera_file(0)) == (
        tmp_path / "tubelet/cameras-8001.json",
        None,
    )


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
