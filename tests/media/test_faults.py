"""Each container, cut and holed, as a file and through a pipe."""

import itertools
import os
import subprocess
import sys

import pytest

from tests.media.clips import noise, read, read_damaged, write_to_pipe, write_video
from tubelet.errors import TubeletError
from tubelet.media import faults
from tubelet.media.reader import open_source

MJPEG = {"codec": "mjpeg", "pix_fmt": "yuvj420p"}
SIZED = {
    "a.mp4": {"muxer": {"movflags": "+faststart"}},
    "a.mkv": {},
    "live.mkv": {"muxer": {"live": "1"}},
    "a.avi": MJPEG,
    "a.flv": {},
    "a.ts": {},
    "a.ogv": {"codec": "libvpx"},
    "a.mxf": {"codec": "mpeg2video"},
    "a.y4m": {"codec": "rawvideo"},
}
FORMATS = {**SIZED, "a.mjpeg": MJPEG, "a.gif": {"codec": "gif", "pix_fmt": "rgb8"}}


@pytest.fixture(params=["file", "pipe"])
def given(request, tmp_path):
    """Makes a source of bytes."""
    numbers = itertools.count()

    def source(data):
        path = tmp_path / f"video{next(numbers)}"
        if request.param == "file":
            path.write_bytes(data)
        else:
            write_to_pipe(path, data)
        return str(path)

    return source


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_never_looks_like_the_end(tmp_path, given, name):
    data = write_video(tmp_path / name, noise(30), **FORMATS[name]).read_bytes()
    assert len(read(given(data))) == 30
    for share in (0.47, 0.73, 0.86):
        kept, damage = read_damaged(given(data[: int(share * len(data))]))
        assert "cut short" in damage
        assert f"kept {len(kept)} frames" in damage


@pytest.mark.parametrize("name", SIZED)
def test_a_hole_is_reported(tmp_path, given, name):
    data = write_video(tmp_path / name, noise(30), **SIZED[name]).read_bytes()
    start, length = len(data) // 2, len(data) // 10
    kept, damage = read_damaged(given(data[:start] + bytes(length) + data[start + length :]))
    assert f"kept {len(kept)} frames" in damage


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p", "yuv444p10le", "gray", "gray16le"])
def test_whole_raw_video_of_odd_size_is_not_damaged(tmp_path, pix_fmt):
    images = [image[:63, :95] for image in noise(3)]
    options = {"codec": "rawvideo", "pix_fmt": pix_fmt, "muxer": {"strict": "-1"}}
    assert len(read(write_video(tmp_path / "a.y4m", images, **options))) == 3


def test_an_mp4_that_cannot_be_piped_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(faults, "MOST_KEPT", 50_000)
    write_to_pipe(tmp_path / "pipe", write_video(tmp_path / "a.mp4", noise(100)).read_bytes())
    with pytest.raises(TubeletError, match="read as a file"):
        open_source(str(tmp_path / "pipe"))


def test_stopping_ends_the_wait_for_a_silent_writer(tmp_path):
    data = write_video(tmp_path / "a.y4m", noise(4), codec="rawvideo").read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    with pipe.open("r+b", buffering=0) as writer:
        writer.write(data[:-100])
        source = open_source(str(pipe))
        source.stop()
        assert len(list(source.pictures())) == 3


@pytest.mark.parametrize("name", ["piped.ts", "redirected.mp4"])
def test_standard_input_gives_every_frame_of_the_file(tmp_path, name):
    path = write_video(tmp_path / name, noise(40))
    code = (
        "from tubelet.media.reader import open_source\n"
        "print([(p.time, int(p.image.sum())) for p in open_source('-').pictures()])"
    )
    with path.open("rb") as file:
        way = {"input": file.read()} if "piped" in name else {"stdin": file}
        printed = subprocess.check_output([sys.executable, "-c", code], **way)
    assert printed.decode().strip() == str([(p.time, int(p.image.sum())) for p in read(path)])
