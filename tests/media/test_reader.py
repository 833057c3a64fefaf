import struct
import threading
import time

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.media.clips import distance, noise, read, read_damaged, scene, write_to_pipe, write_video
from tubelet.errors import TubeletError
from tubelet.media.read_ahead import READ_AHEAD, read_ahead
from tubelet.media.reader import open_source
from tubelet.media.source import DamagedVideoError, Picture, Source

SEQINFO = "[Sequence]\nname=s\nimDir=img1\nframeRate=10\nseqLength=2\nimWidth=96\nimHeight=64\n"


def save_grey(path, level, size=(96, 64)):
    Image.new("RGB", size, (level,) * 3).save(path)


class Counting(Source):
    width = height = 8
    decoded = 0

    def pictures(self):
        for index in range(50):
            self.decoded += 1
            yield Picture(np.zeros((8, 8, 3), np.uint8), index / 25, index)
        raise DamagedVideoError("cut short")


def test_images_come_in_natural_order_without_strays(tmp_path):
    for level, name in enumerate(["f1.png", "F2.PNG", "f10.bmp"]):
        save_grey(tmp_path / name, level)
    (tmp_path / "Thumbs.db").write_text("x")
    (tmp_path / "._f1.png").write_text("x")
    assert [picture.image[0, 0, 0] for picture in read(tmp_path)] == [0, 1, 2]
    assert [picture.image[0, 0, 0] for picture in read(tmp_path / "f1*")] == [0, 2]


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(scene())).save(tmp_path / "1.jpg", exif=exif, quality=95)
    (picture,) = read(tmp_path / "1.jpg")
    assert distance(picture.image, scene()) <= 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows_whatever_the_other_tags_hold(tmp_path, orientation):
    def save(name, *entries):
        entries = (struct.pack("<HHIHH", 0x0112, 3, 1, orientation, 0), *entries)
        exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
        Image.fromarray(scene()).save(tmp_path / name, exif=exif)

    save("plain.jpg")
    save("odd.jpg", struct.pack("<HHI4s", 0x011A, 2, 3, b"72"))  # a resolution, as text
    with Image.open(tmp_path / "plain.jpg") as plain:
        assert np.array_equal(read(tmp_path / "odd.jpg")[0].image, ImageOps.exif_transpose(plain))


@pytest.mark.parametrize("stray", ["0.png", "2.png"])
def test_an_oversized_stray_picture_costs_no_other(tmp_path, stray):
    for name in ("1.png", "3.png"):
        save_grey(tmp_path / name, 0)
    save_grey(tmp_path / stray, 0, (2, 9000))
    pictures, message = read_damaged(tmp_path)
    assert len(pictures) == 2
    assert f"{stray}, which is over the limit" in message


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_transport_streams_joined_with_cat_are_whole(tmp_path, codec):
    parts = [write_video(tmp_path / "a.ts", noise(count), codec=codec).read_bytes() for count in (7, 12, 5)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    pictures, message = read_damaged(tmp_path / "a.ts")
    assert (len(pictures), message) == (24, None)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "pipe", "images"])
@pytest.mark.parametrize(("start", "end"), [(0, 0.3), (0.02, 9), (0.8, 1.2), (1.13, 1.5)])
def test_a_part_has_the_pictures_numbers_and_times_of_the_whole(tmp_path, name, start, end):
    whole = path = tmp_path / name
    if name == "images":
        path.mkdir()
        for index in range(40):
            save_grey(path / f"{index}.png", index)
    else:
        whole = write_video(path.with_suffix(path.suffix or ".mkv"), [scene(index) for index in range(40)])
    source = open_source(write_to_pipe(path, whole.read_bytes()) if name == "pipe" else path)
    source.select(start, end)
    expected = [(p.index, p.time, p.image.tobytes()) for p in read(whole) if start <= p.time + 1e-9 < end]
    assert [(p.index, p.time, p.image.tobytes()) for p in source.pictures()] == expected
    assert source.first_index == expected[0][0]


def test_a_part_past_the_end_is_named(tmp_path):
    source = open_source(write_video(tmp_path / "a.mp4", [scene()] * 26))
    source.select(5, 6)
    with pytest.raises(TubeletError, match=r"its last frame is at 1\.00 s"):
        list(source.pictures())


def test_sixteen_bit_grey_is_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(tmp_path / "1.png")
    assert read(tmp_path)[0].image[0, 0].tolist() == [128] * 3


def test_images_take_the_size_of_the_first(tmp_path):
    save_grey(tmp_path / "1.png", 0)
    save_grey(tmp_path / "2.png", 0, (48, 32))
    source = open_source(tmp_path)
    assert [picture.image.shape for picture in source.pictures()] == [(64, 96, 3)] * 2
    assert source.resized == 1


def test_a_damaged_image_leaves_a_gap_and_is_named(tmp_path):
    for number in (1, 2, 3):
        save_grey(tmp_path / f"{number}.jpg", 0)
    (tmp_path / "2.jpg").write_bytes((tmp_path / "2.jpg").read_bytes()[:300])
    pictures, message = read_damaged(tmp_path)
    assert [(picture.index, picture.time) for picture in pictures] == [(0, 0), (2, 2 / 30)]
    assert "2.jpg" in message


def test_huge_images_are_refused(tmp_path):
    save_grey(tmp_path / "1.png", 0, (2, 9000))
    with pytest.raises(TubeletError, match="over the limit"):
        open_source(tmp_path)


def test_a_sequence_folder_gives_its_frame_rate(tmp_path):
    (tmp_path / "seqinfo.ini").write_text(SEQINFO)
    (tmp_path / "img1").mkdir()
    for number in (1, 2):
        save_grey(tmp_path / f"img1/{number:06d}.jpg", 0)
    assert read(tmp_path)[1].time == read(tmp_path / "img1")[1].time == 0.1
    write_video(tmp_path / "video.mp4", [scene()] * 3)
    assert len(read(tmp_path)) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.mp4", "no such file"), ("empty.mp4", "is empty"), (".", "no image"), ("", "name is empty")],
)
def test_bad_sources(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(TubeletError, match=message):
        open_source(name)


def test_an_address_is_refused_without_repeating_its_password():
    with pytest.raises(TubeletError, match="addresses cannot be read") as error:
        open_source("camera://user:secret@host.invalid/1")
    assert "secret" not in str(error.value)


def test_reading_ahead_is_bounded_and_its_thread_ends():
    source = Counting()
    pictures = read_ahead(source)
    next(pictures)
    deadline = time.monotonic() + 5
    while source.decoded <= READ_AHEAD and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.05)
    assert source.decoded == READ_AHEAD + 1
    pictures.close()
    assert not [thread for thread in threading.enumerate() if "tubelet-decode" in thread.name]


def test_reading_ahead_gives_every_frame_before_the_error():
    pictures = read_ahead(Counting())
    assert [next(pictures).index for _ in range(50)] == list(range(50))
    with pytest.raises(DamagedVideoError):
        next(pictures)


def test_a_sequence_needs_no_seqinfo_and_takes_a_frame_rate(tmp_path):
    (tmp_path / "img1").mkdir()
    for number in (1, 2):
        save_grey(tmp_path / f"img1/{number:06d}.jpg", 0)
    assert [picture.time for picture in open_source(tmp_path, fps=4).pictures()] == [0, 0.25]
    with pytest.raises(TubeletError, match="has times of its own"):
        open_source(write_video(tmp_path / "a.mp4", [scene()]), fps=4)


@pytest.mark.parametrize("pattern", ["*.png", "%03d.png", "**/0*"])
def test_patterns_in_a_folder_with_brackets_in_its_name(tmp_path, pattern):
    (folder := tmp_path / "day [1]").mkdir()
    for number in (1, 2):
        save_grey(folder / f"{number:03d}.png", number)
    assert [picture.image[0, 0, 0] for picture in read(folder / pattern)] == [1, 2]
