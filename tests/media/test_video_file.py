import struct
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from tests.media.clips import distance, noise, read, read_damaged, scene, write_video
from tubelet.errors import TubeletError
from tubelet.media import decoding
from tubelet.media.reader import open_source

SCENES = [scene(index) for index in range(12)]
FASTSTART = {"movflags": "+faststart"}
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


@pytest.fixture(params=[1, 4], ids=["one-thread", "four-threads"])
def threads(request, monkeypatch):
    monkeypatch.setattr(decoding, "DECODER_THREADS", request.param)


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.mp4", "libx264", None),
        ("a.mp4", "libx264", FRAGMENTED),
        ("a.mov", "mpeg4", None),
        ("a.mkv", "libx264", None),
        ("a.mkv", "libx264", {"live": "1"}),
        ("a.webm", "libvpx", None),
        ("a.avi", "libx264", None),
        ("a.avi", "mpeg4", None),
        ("a.ts", "libx264", None),
        ("a.m2ts", "libx264", None),
        ("a.mpg", "mpeg2video", None),
        ("a.flv", "libx264", None),
        ("a.wmv", "wmv2", None),
        ("a.h264", "libx264", None),
        ("a.y4m", "rawvideo", None),
    ],
)
def test_every_container_gives_its_frames_in_order_from_time_zero(tmp_path, threads, name, codec, muxer):
    pictures = read(write_video(tmp_path / name, SCENES, codec=codec, muxer=muxer))
    assert [picture.time for picture in pictures] == pytest.approx(np.arange(12) / 25, abs=1e-3)
    for index, picture in enumerate(pictures):
        assert distance(picture.image, SCENES[index]) <= 5
        assert np.flatnonzero(picture.image[-8, :, 0] > 140).mean() == pytest.approx(2 * index + 3.5, abs=0.9)


@pytest.mark.parametrize(("width", "live", "count"), [(1920, False, 1), (2560, False, 2), (2560, True, 1)])
def test_a_large_file_is_decoded_on_two_threads_at_least(tmp_path, monkeypatch, width, live, count):
    monkeypatch.setattr(decoding, "DECODER_THREADS", 1)
    with av.open(write_video(tmp_path / "a.avi", [scene(0, width, 1080)], codec="mpeg4")) as container:
        assert decoding.video_stream("a", container, live=live).codec_context.thread_count == count


@pytest.mark.parametrize("degrees", [90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_phone_video_is_turned_upright(tmp_path, degrees, mirrored):
    stored = np.rot90(scene()[:, ::-1] if mirrored else scene(), -degrees // 90).copy()
    path = write_video(
        tmp_path / "a.mp4", [stored] * 2, setup=lambda s: s.set_display_rotation(degrees, hflip=mirrored)
    )
    source = open_source(path)
    assert (source.width, source.height) == (96, 64)
    assert all(np.abs(p.image.astype(int) - scene()).mean() < 4 for p in source.pictures())


@pytest.mark.parametrize("corners", [(0, 0, 96, 64), (30, 10, 70, 50), (31, 11, 96, 64), (31, 11, 70, 48)])
@pytest.mark.parametrize(
    ("degrees", "pix_fmt"), [(0, "yuv420p"), (90, "yuv420p"), (0, "yuvj420p"), (180, "yuv420p10le")]
)
def test_a_region_is_cut_from_the_planes_of_the_upright_picture(tmp_path, corners, degrees, pix_fmt):
    stored, (x0, y0, x1, y1) = np.rot90(scene(20), -degrees // 90).copy(), corners
    path = write_video(
        tmp_path / "a.mp4", [stored] * 2, pix_fmt=pix_fmt, setup=lambda s: s.set_display_rotation(degrees)
    )
    whole = read(path)[1].pixels
    region = whole.region(*corners)
    images = region.rgb(), np.stack(region.scaled(y1 - y0, x1 - x0, antialias=False), -1)
    assert whole._rgb is None
    for image in images:
        assert distance(image, whole.rgb()[y0:y1, x0:x1]) <= 3
        edge = np.flatnonzero(image[2, :, 0] < 120)[0]  # from red to green
        assert edge == pytest.approx(48 - x0, abs=1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_variable_frame_rate_and_a_late_start(tmp_path, name):
    times = np.array([0, 0.03, 0.1, 0.11, 0.5, 2.0, 2.04])
    pictures = read(write_video(tmp_path / name, SCENES[:7], times=times + 3))
    assert [picture.time for picture in pictures] == pytest.approx(times)


@pytest.mark.parametrize("count", [5, 500])
def test_a_wrong_frame_count_in_the_header_is_neither_believed_nor_damage(tmp_path, count):
    path = write_video(tmp_path / "a.avi", SCENES, codec="mpeg4")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, count)
    struct.pack_into("<I", data, data.index(b"strh") + 40, count)
    path.write_bytes(data)
    assert len(read(path)) == 12


def test_a_wrong_rate_in_the_header_does_not_change_the_times(tmp_path):
    path = write_video(tmp_path / "a.mkv", SCENES, times=np.arange(12) / 10)
    assert [picture.time for picture in read(path)] == pytest.approx(np.arange(12) / 10)


@pytest.mark.parametrize(
    ("pix_fmt", "space", "span"),
    [
        ("yuv420p10le", Colorspace.ITU709, ColorRange.MPEG),
        ("yuv420p10le", Colorspace.ITU709, ColorRange.JPEG),
        ("yuv420p", Colorspace.ITU709, ColorRange.MPEG),
        ("yuv420p", Colorspace.ITU709, ColorRange.JPEG),
        ("yuv422p", Colorspace.ITU601, ColorRange.JPEG),
    ],
)
def test_depth_matrix_and_range_give_the_same_colours(tmp_path, pix_fmt, space, span):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = space, span

    colour = {"dst_colorspace": space, "dst_color_range": span}
    (picture,) = read(write_video(tmp_path / "a.mp4", [scene()], pix_fmt=pix_fmt, setup=tag, colour=colour))
    assert distance(picture.image, scene()) <= 3


@pytest.mark.skipif(int(av.__version__.split(".")[0]) < 18, reason="PyAV converts transfer curves from 18")
def test_hdr10_gets_its_contrast_back(tmp_path):
    def tag(stream):
        stream.codec_context.color_trc = ColorTrc.SMPTE2084
        stream.codec_context.color_primaries = ColorPrimaries.BT2020

    paper_white = np.full((64, 96, 3), round(0.58 * 255), np.uint8)  # 203 nits on the PQ curve
    (picture,) = read(write_video(tmp_path / "a.mp4", [paper_white], pix_fmt="yuv420p10le", setup=tag))
    assert picture.image.min() > 200


def test_greyscale(tmp_path):
    grey = scene()[..., :1].repeat(3, -1)
    (picture,) = read(write_video(tmp_path / "a.mkv", [grey], codec="ffv1", pix_fmt="gray"))
    assert distance(picture.image, grey) <= 1


def test_odd_sizes(tmp_path):
    image = scene(0, 97, 65)
    (picture,) = read(write_video(tmp_path / "a.webm", [image], codec="libvpx"))
    assert distance(picture.image, image) <= 4
    assert picture.image.flags.c_contiguous


def test_non_square_pixels_are_stretched_before_turning(tmp_path):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    (picture,) = read(write_video(tmp_path / "a.mp4", [scene()[:, ::2].copy()], setup=setup))
    assert distance(picture.image, np.rot90(scene())) <= 4


@pytest.mark.parametrize("name", ["cam:1.mp4", "100%d %s.mp4", "улица 街.mp4", "[a]*?.mp4", "pipe:0.mp4"])
def test_awkward_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert len(read(write_video(name, SCENES[:2]))) == 2


def test_a_new_size_and_clock_midway(tmp_path):
    first = write_video(tmp_path / "1.ts", SCENES, times=10 + np.arange(12) / 25)
    second = write_video(tmp_path / "2.ts", [scene(0, 192, 128)] * 4)
    (tmp_path / "a.ts").write_bytes(first.read_bytes() + second.read_bytes())
    pictures, _ = read_damaged(tmp_path / "a.ts")
    assert [picture.time for picture in pictures] == pytest.approx(np.arange(16) / 25)
    assert distance(pictures[-1].image, scene()) <= 4


@pytest.mark.parametrize(
    ("name", "muxer"),
    [
        ("a.mp4", FASTSTART),
        ("a.mp4", FRAGMENTED),
        ("a.mkv", None),
        ("a.mkv", {"live": "1"}),
        ("a.avi", None),
        ("a.flv", None),
        ("a.ts", None),
    ],
)
def test_a_truncated_file_keeps_its_good_frames_and_says_so(tmp_path, threads, name, muxer):
    path = write_video(tmp_path / name, noise(30), muxer=muxer)
    whole = read(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 55 // 100 | 1])
    pictures, message = read_damaged(path)
    assert "cut short" in message
    assert f"kept {len(pictures)} frames" in message
    assert 14 <= len(pictures) <= 18
    assert all((kept.image == good.image).all() for kept, good in zip(pictures[:12], whole, strict=False))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv", "a.ts"])
def test_a_hole_in_the_middle_is_reported(tmp_path, threads, name):
    path = write_video(
        tmp_path / name, noise(40), muxer={"cluster_time_limit": "100"} if "mkv" in name else {}
    )
    data = bytearray(path.read_bytes())
    start, length = len(data) // 3, len(data) // 15
    data[start : start + length] = bytes(length)
    path.write_bytes(data)
    pictures, message = read_damaged(path)
    assert message is not None
    assert 30 <= len(pictures) <= 40
    assert pictures[-1].time > 1.3


def test_a_phones_trailer_is_not_damage(tmp_path):
    path = write_video(tmp_path / "a.mp4", SCENES)
    path.write_bytes(path.read_bytes() + b"maker's notes SEFT")
    assert len(read(path)) == 12


def test_a_recording_without_its_index(tmp_path):
    path = write_video(tmp_path / "a.mp4", noise(5))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(TubeletError, match="index is missing"):
        open_source(path)


def test_huge_frames_are_refused(tmp_path):
    path = write_video(tmp_path / "a.mp4", [scene(0, 8194, 16)])
    with pytest.raises(TubeletError, match="8194x16 are over the limit"):
        open_source(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("notes.txt", "FFmpeg would render this text as a video.\n" * 200),
    ],
)
def test_playlists_and_text_are_not_video(tmp_path, name, text):
    write_video(tmp_path / "other.ts", SCENES)
    (tmp_path / name).write_text(text)
    with pytest.raises(TubeletError, match="not a video file"):
        open_source(tmp_path / name)


def test_audio_only(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    with pytest.raises(TubeletError, match="holds only audio"):
        open_source(tmp_path / "a.wav")
