import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.media.clips import noise, write_video
from tests.serving.servers import records, was_called
from tests.serving.staged import clip, wait_for
from tubelet.cli.main import build_parser
from tubelet.cli.options import tracking_options
from tubelet.serving.scratch import PREFIX
from tubelet.serving.server import results
from tubelet.serving.server.options import Options


def test_streams_at_once_get_the_results_of_single_runs(serve, alone, tmp_path):
    server = serve()
    jobs = [
        (clip(tmp_path / f"{n}.mp4", 3 * n, 8 + n), {"mode": ("clip", "live")[n % 2], "every": 2 + n % 3})
        for n in range(6)
    ]
    with ThreadPoolExecutor(len(jobs)) as clients:
        answers = list(clients.map(lambda job: server.track(job[0], **job[1]).text, jobs))
    assert answers == [alone(video, **options) for video, options in jobs]
    frames = records("".join(answers))
    assert any(frame["objects"] for frame in frames)
    assert server.metric("tubelet_frames_total", kind="upload") == len(frames)
    assert server.metric("tubelet_keyframes_total") == sum(frame["keyframe"] for frame in frames)
    assert server.metric("tubelet_stage_seconds_count", stage="detect.rgb") == server.metric(
        "tubelet_keyframes_total"
    )
    assert server.metric("tubelet_queue_depth") == 0


def test_a_damaged_video_gives_its_frames_and_then_says_so(serve, tmp_path):
    cut = write_video(tmp_path / "cut.mkv", noise(12))
    cut.write_bytes(cut.read_bytes()[:-20_000])
    *frames, last = records(serve().track(cut).text)
    assert last["error"].startswith("the upload: the file is cut short")
    assert f"kept {len(frames)} frames" in last["error"]


def test_bad_requests_get_one_line_and_cost_no_stream(serve, video, alone):
    server = serve(streams=1)
    for request, status, message in [
        ({"content": b""}, 400, "the upload: the file is empty"),
        ({"content": b"rubbish"}, 400, "the upload: not a video file"),
        ({"files": {"file": b"video"}}, 415, "--data-binary"),
        ({"params": {"every": 0}}, 400, "every 0: choose auto or a whole number"),
        ({"params": {"every": "often"}}, 400, "query every: "),
        ({"params": {"min_score": "nan"}}, 400, "choose a number from 0 to 1"),
        ({"params": {"classes": "<b>"}}, 400, "class '<b>': unknown"),
        ({"params": {"detections": "a.txt"}}, 400, "query detections: "),
    ]:
        answer = server.post("/v1/track", **request)
        assert (answer.status_code, answer.headers["content-type"]) == (status, "application/json")
        assert message in answer.json()["error"]
    answers = [server.track(video, classes="person,car", roi="0,8,90,64").text for _ in range(2)]
    assert answers == [alone(video, classes=["person", "car"], roi=[0, 8, 90, 64])] * 2


def test_a_client_has_every_tracking_option_of_the_command_line():
    arguments = build_parser().parse_args(["track", "video"])
    assert set(Options().keywords("clip")) == set(tracking_options(arguments))
    polygons = [[0, 0, 96, 0, 96, 20], [[0, 30], [60, 30], [60, 64], [0, 64]]]
    assert Options(ignore=polygons) == Options(ignore=["0,0,96,0,96,20", "0,30,60,30,60,64,0,64"])


def test_a_playlist_opens_no_file_and_no_address(serve, video):
    server = serve()
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        address = f"http://127.0.0.1:{elsewhere.getsockname()[1]}/a.ts"
        for target in (video, address):
            for text in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                assert "not a video file" in server.post("/v1/track", content=text).json()["error"]
        assert not was_called(elsewhere)


def test_what_is_too_large_gets_413(serve, video):
    server = serve(upload_bytes=100_000, frame_pixels=95 * 64)
    with server.begin_upload(100_001) as unsent:
        assert unsent.recv(12) == b"HTTP/1.1 413"
    assert server.post("/v1/track", content=iter([bytes(60_000)] * 2)).status_code == 413
    answer = server.track(video)
    assert answer.status_code == 413
    assert "frames of 96x64 are over the limit of 6,080 pixels" in answer.text
    assert server.metric("tubelet_refusals_total", status="413") == 3


def test_a_stalled_upload_holds_only_its_own_place_until_it_vanishes(serve, video, alone):
    server = serve(streams=2)
    with server.begin_upload(1000, b"some"):
        server.wait_for_streams(1)
        assert server.track(video).text == alone(video)
        with server.begin_upload(1000):
            server.wait_for_streams(2)
            answer = server.track(video)
            assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
    server.wait_for_streams(0)


def test_a_client_that_leaves_ends_the_work_on_its_video(serve, tmp_path):
    server, long = serve(), clip(tmp_path / "long.mp4", frames=600)
    with server.stream("POST", "/v1/track?mode=live", content=long.read_bytes()) as answer:
        assert '"frame":0' in next(answer.iter_lines())
    server.wait_for_streams(0)
    assert server.metric("tubelet_frames_total") < 600
    wait_for(
        lambda: (
            not any(
                thread.name.startswith(("tubelet-upload", "tubelet-decode"))
                for thread in threading.enumerate()
            )
        )
    )


def test_an_upload_left_by_a_kill_is_cleared_at_the_next_start(serve, tmp_path):
    (left := tmp_path / "spool" / f"{PREFIX}{'0' * 16}").mkdir()
    (left / "upload").write_text("half a video")
    serve()
    assert not left.exists()


def test_idle_clients_are_cut_off(serve, video, monkeypatch):
    monkeypatch.setattr(results, "json_line", lambda frame: " " * 4_000_000)  # more than the sockets hold
    server, body = serve(), video.read_bytes()
    hasty = serve(idle_seconds=1)
    hasty.server.service.metrics = server.server.service.metrics  # read where no request can be too slow
    with (
        hasty.raw("GET /healthz HTTP/1.1\nHost: loc") as mute,
        hasty.begin_upload(1000, b"some") as stalled,
        hasty.begin_upload(len(body), body),  # never reads
    ):
        assert stalled.recv(12) == b"HTTP/1.1 408"
        with pytest.raises(ConnectionError):
            while True:
                mute.sendall(b"a")
                server.get("/healthz")
        server.wait_for_streams(0)
        assert 0 < server.metric("tubelet_frames_total") < 12
