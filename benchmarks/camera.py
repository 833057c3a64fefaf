"""The default detector on a 768x432 RTSP camera at 15 frames a second. Needs mediamtx on PATH.

Delay runs from the sending of a frame's packet to its result. Server, publisher and tracker share the cores.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import tubelet
from tests.media.cameras import publishing, rtsp_server, write_feed

STREET = Path(__file__).parents[1] / "examples" / "street.mp4"
RATE, SIZE, BITS, BLOCK = 15, (768, 432), 8, 8


def numbered(image, number):
    """With its number in black and white blocks at the top left, to tell which frame a result is of."""
    image = np.array(Image.fromarray(image).resize(SIZE))
    image[:BLOCK, : BITS * BLOCK] = (255 * (number >> np.arange(BITS) & 1)).repeat(BLOCK)[:, None]
    return image


def number_of(image):
    return int((image[BLOCK // 2, BLOCK // 2 :: BLOCK, 1][:BITS] > 128) @ (1 << np.arange(BITS)))


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--seconds", type=float, default=40)
    options.add_argument("--threads", type=int)
    options.add_argument("--precision", default="auto")
    options.add_argument("--detector-size", type=int)
    args = options.parse_args()
    pictures = zip(tubelet.open_source(STREET).pictures(), range(2**BITS), strict=False)
    images = [numbered(picture.image, number) for picture, number in pictures]
    engine = tubelet.Engine(threads=args.threads, precision=args.precision, detector_size=args.detector_size)
    sent, delays, keyframes, objects = {}, [], 0, 0

    def on_send(number):
        sent[number % len(images)] = time.monotonic()

    with (
        tempfile.TemporaryDirectory() as scratch,
        rtsp_server(Path(scratch)) as url,
        publishing(url, write_feed(Path(scratch, "feed.mp4"), images, RATE), on_send),
    ):
        run = tubelet.track(url, engine=engine)
        for frame in run:
            delays.append(1000 * (time.monotonic() - sent[number_of(frame.image)]))
            keyframes, objects = keyframes + frame.keyframe, objects + len(frame)
            if frame.time > args.seconds:
                run.stop()
    median, high, most = np.percentile(delays, [50, 95, 100])
    print(
        f"{len(delays)} frames, {run.source.dropped} dropped, {keyframes} keyframes, "
        f"{objects / len(delays):.1f} objects a frame ({engine.backend.name}, {engine.backend.precision})\n"
        f"Delay: median {median:.0f} ms, 95th percentile {high:.0f} ms, most {most:.0f} ms"
    )


if __name__ == "__main__":
    main()
