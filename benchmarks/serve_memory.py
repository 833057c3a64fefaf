"""Peak memory of `tubelet serve` under --max-memory-mb, with more clients at once than it has places.

One server takes all the loads in turn, so what one leaves behind counts against the next. The peak is the
kernel's high-water mark of resident memory. Linux only; the cameras need mediamtx.
"""

import argparse
import collections
import contextlib
import io
import itertools
import json
import logging
import re
import secrets
import sys
import tempfile
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from benchmarks.record import record
from benchmarks.serve import LOGIN, SAMPLE, call, metric, serving
from tests.media.cameras import publishing, rtsp_server, write_feed
from tubelet.media.reader import open_source

REFUSALS = (413, 429, 502)  # the last is a camera that gave no frame in time, on a machine this busy
CLIENTS, FRAMES = 40, 40
UHD, HD, SMALL = (4096, 2160), (1920, 1080), (640, 360)


def street(size, count=FRAMES):
    for picture in itertools.islice(open_source(SAMPLE).pictures(), count):
        yield np.array(Image.fromarray(picture.image).resize(size, Image.Resampling.NEAREST))


def encoded(*parts, pix_fmt="yuv420p"):
    """Raw H.264 of each part's images in turn, with all the 16 reference frames that it allows."""
    packets = []
    for images in map(list, parts):
        encoder = av.CodecContext.create("libx264", "w")
        (encoder.height, encoder.width), encoder.pix_fmt, encoder.framerate = images[0].shape[:2], pix_fmt, 25
        encoder.options = {"preset": "ultrafast", "x264-params": "ref=16:threads=1", "crf": "32"}
        for image in (*images, None):
            packets += encoder.encode(None if image is None else av.VideoFrame.from_ndarray(image, "rgb24"))
    return b"".join(map(bytes, packets))


def upload(address, video, query=""):
    last = json.loads(call(f"{address}/v1/track?{query}", video).splitlines()[-1])
    return "ended" if "error" in last else "served"


def socket_to(address, query=""):
    url = f"ws{address.removeprefix('http')}/v1/stream?{query}"
    return connect(url, additional_headers=LOGIN, proxy=None, open_timeout=None, ping_interval=None)


def send_frames(address, message, count):
    """After the first, all without waiting for an answer."""
    with socket_to(address) as socket:
        socket.send(message)
        if "error" in json.loads(socket.recv()):
            return "refused"
        for each in (*[message] * count, '{"end": true}'):
            socket.send(each)
        return "ended" if any('"error"' in answer for answer in socket) else "served"


def ping(address):
    """Up to 200 MB of pings, whose answers it never reads."""
    pings = Frame(Opcode.PING, bytes(125)).serialize(mask=True) * 8000
    with (
        socket_to(address) as socket,
        socket.protocol_mutex,
        contextlib.suppress(OSError),
    ):  # stops its reader
        for _ in range(200):
            socket.socket.sendall(pings)
        return "served"
    return "ended"


def camera(address, url):
    path, body = f"{address}/v1/cameras/{secrets.token_hex(4)}", json.dumps({"url": url}).encode()
    call(path, body, "PUT", {**LOGIN, "Content-Type": "application/json"})
    time.sleep(15)
    call(path, method="DELETE")
    return "served"


def largest_message():
    """A progressive JPEG, whose decoder holds the whole picture twice, padded to the limit of a message."""
    file = io.BytesIO()
    Image.fromarray(next(street(UHD))).save(file, "JPEG", progressive=True, subsampling=0)
    return file.getvalue().ljust(16_000_000, b"\0")


def loads(folder):
    """Each load's name, and the kinds of client that share it."""
    small, plain = partial(upload, video=encoded(street(SMALL))), np.full((*UHD[::-1], 3), 128, np.uint8)
    yield "360p uploads", [small]
    hd = partial(upload, video=encoded(street(HD, 110)), query="every=100")
    yield "1080p uploads, every=100", [hd]
    uhd = partial(upload, video=encoded([plain] * FRAMES))
    yield "plain 4K uploads", [uhd]
    deep = partial(upload, video=encoded([plain] * 24, pix_fmt="yuv444p10le"))
    yield "plain 4K uploads, 4:4:4 in 10 bits", [deep]
    start = [np.zeros((64, 64, 3), np.uint8)] * 200
    yield "uploads that grow to 4K", [partial(upload, video=encoded(start, [plain] * 24), query="mode=live")]
    growing = partial(
        upload, video=encoded(start, [np.zeros((8192, 8192, 3), np.uint8)] * 2), query="mode=live"
    )
    yield "uploads that grow to 8192x8192", [growing]
    frames = partial(send_frames, message=largest_message(), count=5)
    yield "WebSockets, 4K in 16 MB messages", [frames]
    yield "WebSockets that ping and never read", [ping]
    with rtsp_server(folder) as url, publishing(url, write_feed(folder / "feed.mp4", list(street(HD)), 30)):
        yield "1080p cameras", [partial(camera, url=url)]
        yield "all kinds together", [small, hd, partial(camera, url=url), uhd, growing, frames, ping]


def outcome(client, address):
    try:
        return client(address)
    except (urllib.error.HTTPError, InvalidStatus) as error:
        if (error.response.status_code if isinstance(error, InvalidStatus) else error.code) not in REFUSALS:
            raise
    except (urllib.error.URLError, ConnectionError):  # a refusal that came while the body was being sent
        pass
    return "refused"


def measure(args, peaks):
    options = ["--max-memory-mb", str(args.cap), "--allow-camera", "127.0.0.1", "--idle-seconds", "600"]
    options += ["--detector", args.detector] if args.detector else []
    with tempfile.TemporaryDirectory() as folder, serving(*options) as (address, process):
        for name, kinds in loads(Path(folder)):
            if not re.search(args.loads, name):
                continue
            Path(f"/proc/{process}/clear_refs").write_text("5")  # the high-water mark starts again
            streams = reserved = 0
            with ThreadPoolExecutor(CLIENTS) as threads:
                clients = itertools.islice(itertools.cycle(kinds), CLIENTS)
                calls = [threads.submit(outcome, client, address) for client in clients]
                while wait(calls, 0.5).not_done:
                    streams = max(streams, metric(address, "tubelet_streams"))
                    reserved = max(reserved, metric(address, "tubelet_memory_bytes", of="reserved"))
            outcomes = collections.Counter(each.result() for each in calls)
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]
            peaks.append(int(peak) * 1024)
            yield {
                "load": name,
                **{key: outcomes[key] for key in ("served", "ended", "refused")},
                "most_streams": int(streams),
                "most_reserved_MB": round(reserved / 1e6),
                "peak_MB": round(peaks[-1] / 1e6),
                "after_MB": round(metric(address, "process_resident_memory_bytes") / 1e6),
                "cap_MB": args.cap,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=4000, help="the server's --max-memory-mb")
    parser.add_argument("--detector", help="default: the shipped one")
    parser.add_argument("--loads", default="", help="only those whose names match this pattern")
    parser.add_argument("--json", type=Path, help="a results file to keep the figures in")
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # clients that are cut off would complain
    args, peaks = parser.parse_args(), []
    record(args, Path(args.detector or "shipped detector").stem, measure(args, peaks))
    return int(max(peaks) > args.cap * 1e6)


if __name__ == "__main__":
    sys.exit(main())
