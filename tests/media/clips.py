"""Small videos and frames for tests."""

import contextlib
import os
import threading
from fractions import Fraction

import av
import numpy as np

from tubelet.frame import Frame
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError


def scene(index=0, width=96, height=64):
    """A red top left, a green top right, a blue bottom, and a white square that moves."""
    image = np.full((height, width, 3), (40, 60, 200), np.uint8)
    image[: height // 2, : width // 2] = (200, 40, 40)
    image[: height // 2, width // 2 :] = (40, 180, 60)
    left = 2 * index % (width - 8)
    image[-12:-4, left : left + 8] = 235
    return image


def noise(count):
    """Frames that are all about as large when encoded."""
    return list(np.random.default_rng(0).integers(0, 256, (count, 64, 96, 3), np.uint8))


def write_video(
    path, images, *, times=None, codec="libx264", pix_fmt="yuv420p", muxer=None, setup=None, colour=None
):
    """At 25 frames a second unless `times` are given. `setup` may change the stream before it opens."""
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as container:
        options = {"crf": "12", "g": "10"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 25, options)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if setup:
            setup(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(format=pix_fmt, **colour or {})
            frame.pts = index if times is None else round(1000 * times[index])
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def write_to_pipe(path, data):
    def write():
        with contextlib.suppress(BrokenPipeError):
            path.write_bytes(data)

    os.mkfifo(path)
    threading.Thread(target=write, daemon=True).start()
    return str(path)


def read(path):
    return list(open_source(path).pictures())


def read_damaged(path):
    """The frames kept, and the message (None if the end was clean)."""
    pictures = []
    try:
        with contextlib.closing(open_source(path).pictures()) as source:
            pictures.extend(source)
    except DamagedVideoError as error:
        return pictures, str(error)
    return pictures, None


def distance(first, second):
    assert first.shape == second.shape
    return np.median(np.abs(first.astype(int) - second).max(-1))


def make_frame(index, boxes=(), *, ids=None, label="person", time=None, image=None, ended=()):
    count, image = len(boxes), scene(index) if image is None else image
    return Frame(
        index=index,
        time=index / 25 if time is None else time,
        keyframe=index % 2 == 0,
        image=image,
        boxes=np.array(boxes, np.float32).reshape(-1, 4),
        ids=np.arange(1, count + 1) if ids is None else np.array(ids, np.int64),
        class_ids=np.zeros(count, np.int64),
        labels=np.array([label] * count, np.str_),
        scores=np.full(count, 0.98, np.float32),
        ended_ids=np.array(ended, np.int64),
        detected=np.full(count, index % 2 == 0),
        size=image.shape[1::-1],
    )
