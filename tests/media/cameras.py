"""Cameras on 127.0.0.1: a real RTSP server with a publisher, and an HTTP server."""

import contextlib
import itertools
import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av

from tests.programs import require

PASSWORD = "s3cret!"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def rtsp_server(folder):
    """Gives the address of a path on mediamtx, with the login that it asks for."""
    require("mediamtx")  # from conda-forge
    port = free_port()
    user = {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}, {"action": "publish"}]}
    settings = {
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [user],
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with subprocess.Popen(
        ["mediamtx", "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            if not any("[RTSP]" in line for line in server.stdout):
                raise RuntimeError("mediamtx did not start")
            threading.Thread(target=server.stdout.read, daemon=True).start()
            yield f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}/camera"
        finally:
            server.kill()


@contextlib.contextmanager
def publishing(url, video, on_send=None):
    """Sends the packets of `video` in real time, in a loop. Gives an event that holds them while set."""
    ready, held, done = threading.Event(), threading.Event(), threading.Event()

    def send():
        options = {"rtsp_transport": "tcp"}
        with (
            av.open(video) as source,
            av.open(url, "w", "rtsp", container_options=options, timeout=20) as out,
        ):
            stream = out.add_stream_from_template(source.streams.video[0])
            step = 1 / source.streams.video[0].average_rate
            packets = [(bytes(p), p.is_keyframe) for p in source.demux(video=0) if p.size]
            out.start_encoding()
            ready.set()
            began = time.monotonic()
            for number, (data, is_keyframe) in enumerate(itertools.cycle(packets)):
                if done.wait(began + float(number * step) - time.monotonic()):
                    break
                packet = av.Packet(data)
                packet.pts = packet.dts = number
                packet.stream, packet.time_base, packet.is_keyframe = stream, step, is_keyframe
                if on_send:
                    on_send(number)
                if not held.is_set():
                    out.mux(packet)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        if not ready.wait(30):
            raise RuntimeError("the publisher did not connect")
        yield held
    finally:
        done.set()
        thread.join()


def write_feed(path, images, rate):
    """As cameras encode: no B-frames, and a full picture twice a second."""
    with av.open(path, "w") as out:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(rate // 2)}
        stream = out.add_stream("libx264", rate, options, height=images[0].shape[0], width=images[0].shape[1])
        for image in images:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        out.mux(stream.encode())
    return path


@contextlib.contextmanager
def http_server(answer, tls=None):
    """`answer(request)` serves each GET. Gives host:port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(OSError):
                answer(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def reply(request, body=b"", status=200, **headers):
    request.send_response(status)
    for name, value in headers.items():
        request.send_header(name.replace("_", "-"), str(value))
    request.end_headers()
    request.wfile.write(body)
