"""The memory budget, and the ways in which a client could get round it."""

import contextlib
import copy
import json
import socket

import av
import numpy as np
import pytest
from PIL import Image
from websockets.frames import Frame, Opcode

from tests.media.clips import scene, write_video
from tests.serving.servers import encode, records, until_closed
from tests.serving.staged import PATIENCE
from tubelet.errors import TubeletError
from tubelet.serving.server import memory, sources
from tubelet.serving.server.memory import SPARE, stream_bytes
from tubelet.serving.server.server import Server
from tubelet.serving.server.settings import Limits, Settings

CLIP = {"mode": "clip"}
HANDSHAKE = (
    "GET /v1/stream HTTP/1.1\nHost: localhost\nUpgrade: websocket\nConnection: Upgrade\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\nSec-WebSocket-Version: 13\n\n"
)


def growing(path, size, codec="libx264", pix_fmt="yuv420p"):
    """Ten small frames, then four of `size`, as a browser records when its connection improves."""
    with av.open(path, "w") as out:
        stream, number = None, 0
        for (width, height), count in (((96, 64), 10), (size, 4)):
            encoder = av.CodecContext.create(codec, "w")
            encoder.width, encoder.height, encoder.pix_fmt, encoder.max_b_frames = width, height, pix_fmt, 0
            encoder.framerate = 25
            image = np.array(Image.fromarray(scene()).resize((width, height)))
            frames = [av.VideoFrame.from_ndarray(image, "rgb24") for _ in range(count)]
            stream = stream or out.add_stream(codec, 25, width=width, height=height, pix_fmt=pix_fmt)
            for packet in [packet for frame in (*frames, None) for packet in encoder.encode(frame)]:
                packet.stream, packet.pts, packet.dts = stream, number, number
                out.mux(packet)
                number += 50  # or opening the file would read as far as the change
    return path


def reserved(server):
    return server.metric("tubelet_memory_bytes", of="reserved") - SPARE


def test_a_stream_that_does_not_fit_waits_for_one_to_end(serve, video, alone):
    one = stream_bytes("websocket", CLIP, Limits(frame_bytes=50_000), 96 * 64)
    upload = stream_bytes("upload", CLIP, Limits(), 96 * 64, 1.5)
    server = serve(memory_bytes=SPARE + max(upload, one) + one // 2, frame_bytes=50_000)
    with server.socket("mode=clip") as first, server.socket("mode=clip") as second:
        first.send(encode(scene()))
        server.wait_for_metric("tubelet_stage_seconds_count", stage="decode")
        refused = server.track(video)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert "MB of memory, and that is not free" in refused.text
        second.send(encode(scene(0, 1000, 1000)))
        ((problem,), code) = until_closed(second)
        assert (code, "not free" in problem["error"]) == (1013, True)
    server.wait_for_streams(0)
    assert server.track(video).text == alone(video)
    assert reserved(server) == 0


def test_a_video_that_could_never_fit_is_refused_before_a_frame_is_decoded(serve, tmp_path, monkeypatch):
    large = write_video(tmp_path / "large.ts", [scene(0, 1920, 1080)])
    server = serve(memory_bytes=SPARE + 120_000_000)
    monkeypatch.setattr(sources, "_Watched", None)
    answer = server.track(large)
    assert answer.status_code == 413
    assert "all streams together have 120; send smaller frames" in answer.text


def test_rare_keyframes_reserve_the_feature_maps_between_them(serve, video):
    server = serve(memory_bytes=SPARE + stream_bytes("upload", CLIP, Limits(), 96 * 64, 1.5))
    given = ({}, {"every": 100}, {"budget": 0.02}, {"every": 100, "mode": "live"})
    assert [server.track(video, **options).status_code for options in given] == [200, 413, 413, 200]


def test_memory_that_the_process_really_holds_counts_too(serve, video, monkeypatch):
    server = serve(memory_bytes=10 * SPARE)
    monkeypatch.setattr(memory, "resident_bytes", lambda: 10 * SPARE)
    assert server.track(video).status_code == 429


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [("a.mkv", "libx264", "yuv420p"), ("a.webm", "libvpx", "yuv420p"), ("a.avi", "mjpeg", "yuvj420p")],
)
def test_a_video_that_grows_is_held_to_the_limits(serve, alone, tmp_path, name, codec, pix_fmt):
    video = growing(tmp_path / name, (1280, 720), codec, pix_fmt)
    assert serve().track(video).text == alone(video)
    small = stream_bytes("upload", CLIP, Limits(), 96 * 64, 1.5)
    for limits, why in [
        ({"frame_pixels": 10_000}, "over the limit of 10,000 pixels"),
        ({"memory_bytes": SPARE + small + 1_000_000}, "MB of memory"),
    ]:
        *frames, last = records(serve(**limits).track(video).text)
        assert why in last["error"]
        assert 10 <= len(frames) <= 10 + ("memory_bytes" in limits)


@pytest.mark.parametrize(
    ("first", "repeated"),
    [
        (Frame(Opcode.PING, b""), Frame(Opcode.PING, bytes(125))),
        (Frame(Opcode.BINARY, b"", fin=False), Frame(Opcode.CONT, b"", fin=False)),
    ],
    ids=["pings that are never read", "a message of endless empty pieces"],
)
def test_a_websocket_that_would_fill_a_buffer_is_cut_off(serve, first, repeated):
    server = serve()
    with server.raw(HANDSHAKE) as connection:
        assert connection.recv(12) == b"HTTP/1.1 101"
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        connection.sendall(first.serialize(mask=True))
        with pytest.raises(ConnectionError):
            for _ in range(300):
                connection.sendall(repeated.serialize(mask=True) * 1000)
            connection.recv(1000), connection.recv(1000)
    server.wait_for_streams(0)
    with server.socket() as polite:
        assert polite.ping().wait(PATIENCE)
        image = encode(scene())
        polite.send([image[:50], image[50:]])
        assert json.loads(polite.recv(PATIENCE))["frame"] == 0


def test_a_websocket_that_has_been_ended_buffers_no_more(serve):
    server, message = serve(), Frame(Opcode.BINARY, bytes(15_000_000)).serialize(mask=True)
    with server.raw(HANDSHAKE) as connection, connection.makefile("rb") as answer:
        assert answer.read(12) == b"HTTP/1.1 101"
        (protocol,) = (each for each in server.server.server_state.connections if hasattr(each, "frames"))
        connection.sendall(Frame(Opcode.BINARY, b"rubbish").serialize(mask=True) + message[:100])
        assert b"not a whole image" in answer.read()
        with contextlib.suppress(ConnectionError):
            connection.sendall(message[100:-1])
        assert not protocol.conn.reader.buffer


def test_a_budget_that_the_engine_alone_exceeds_is_told_at_the_start(engine):
    server = Server(Settings(port=0, limits=Limits(memory_bytes=SPARE)), lambda: copy.copy(engine))
    with pytest.raises(TubeletError, match=r"the engine alone needs [\d,]+ MB"):
        server.serve_until_stopped()


def test_the_default_budget_heeds_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / "missing", limit := tmp_path / "memory.max"])
    limit.write_text("400000000\n")
    assert memory.default_budget() == 300_000_000
    limit.write_text("max\n")
    assert memory.default_budget() > 300_000_000
