"""16 streams at once through `tubelet serve` on 127.0.0.1, beside the same work in one process.

The streams are different pieces of the sample clip, with the real detector on one frame in eight. The clients
run in this process, and so take some of the server's cores.
"""

import argparse
import contextlib
import functools
import itertools
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

import tubelet
from tubelet.media.reader import open_source
from tubelet.media.writers import json_line

SAMPLE = Path(__file__).parents[1] / "examples" / "street.mp4"
STREAMS, FRAMES, EVERY = 16, 24, 8
LOGIN = {"Authorization": f"Bearer {(TOKEN := secrets.token_hex(24))}"}


def write_pieces(folder):
    """Each piece as a video, and as a folder of JPEG files."""
    images = [Image.fromarray(picture.image) for picture in open_source(SAMPLE).pictures()]
    for number in range(STREAMS):
        piece = folder / str(number)
        piece.mkdir()
        with av.open(piece.with_suffix(".mp4"), "w") as video:
            size = dict(zip(("width", "height"), images[0].size, strict=True))
            stream = video.add_stream("libx264", 10, {"preset": "veryfast"}, **size)
            for index, image in enumerate(images[6 * number :][:FRAMES]):
                image.save(piece / f"{index:02d}.jpg", quality=90)
                video.mux(stream.encode(av.VideoFrame.from_image(image)))
            video.mux(stream.encode())
        yield piece


@contextlib.contextmanager
def serving(*options):
    """Gives the address and the process id of a server that is ready."""
    command = [Path(sys.executable).with_name("tubelet"), "serve", "--port", "0", *options]
    environment = {**os.environ, "TUBELET_TOKEN": TOKEN}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Listening")).split()[2]
            print(next(line for line in server.stderr if line.startswith("Ready")), end="")
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield address, server.pid
        finally:
            server.terminate()


def call(url, body=None, method=None, headers=LOGIN):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, body, headers, method=method)) as answer:
        return answer.read().decode()


def metric(address, name, **labels):
    families = text_string_to_metric_families(call(f"{address}/metrics"))
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def upload(address, video, every=EVERY):
    return call(f"{address}/v1/track?mode=live&every={every}", video.read_bytes()).splitlines(keepends=True)


def send_frames(address, piece, every=EVERY):
    url = f"ws{address.removeprefix('http')}/v1/stream?every={every}"
    with connect(url, additional_headers=LOGIN, proxy=None, open_timeout=None, ping_interval=None) as socket:
        lines = []
        for path in sorted(piece.iterdir()):
            socket.send(path.read_bytes())
            lines.append(socket.recv())
        return lines


def timed(function, sources, at_once, address):
    """The lines of each source, the frames a second of all, and both processes' CPU milliseconds a frame."""

    def clocks():
        return time.perf_counter(), time.process_time() + metric(address, "process_cpu_seconds_total")

    before = clocks()
    with ThreadPoolExecutor(at_once) as threads:
        results = list(threads.map(function, sources))
    wall, cpu = ((end - start) / sum(map(len, results)) for start, end in zip(before, clocks(), strict=True))
    return results, 1 / wall, 1000 * cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=2, help="more rounds of 16 streams, to watch the memory"
    )
    parser.add_argument("--detector", help="an ONNX file to run in place of DETR")
    args = parser.parse_args()
    rounds, engine = args.rounds, tubelet.Engine(detector=args.detector)
    options = ["--detector", args.detector] if args.detector else []

    def track(source):
        return list(map(json_line, tubelet.track(source, engine=engine, mode="live", every=EVERY)))

    with tempfile.TemporaryDirectory() as folder, serving(*options) as (address, _):
        pieces = list(write_pieces(Path(folder)))
        videos = [piece.with_suffix(".mp4") for piece in pieces]
        kinds = {"uploads": (upload, videos), "WebSockets": (send_frames, pieces)}
        track(videos[0])  # warms both up
        upload(address, videos[0])
        all_equal = True
        for name, (client, sources) in kinds.items():
            expected, in_process, own_cpu = timed(track, sources, 1, address)
            results, served, cpu = timed(functools.partial(client, address), sources, STREAMS, address)
            equal = sum(got == wanted for got, wanted in zip(results, expected, strict=True))
            all_equal &= equal == STREAMS
            print(
                f"{STREAMS} {name}: {served:.1f} frames a second, {served / in_process:.0%} of "
                f"{in_process:.1f} in process; {cpu:.0f} ms of CPU a frame against {own_cpu:.0f}; "
                f"{equal} equal to their single runs",
                flush=True,
            )
        megabytes = []
        for client, sources in itertools.islice(itertools.cycle(kinds.values()), rounds):
            timed(functools.partial(client, address, every=FRAMES), sources, STREAMS, address)
            megabytes.append(round(metric(address, "process_resident_memory_bytes") / 1e6))
        print("The server's resident MB after each further round:", *megabytes)
    return int(not all_equal)


if __name__ == "__main__":
    sys.exit(main())
