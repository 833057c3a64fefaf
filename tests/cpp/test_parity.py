"""C++ against Python on the same pixels. The C++ side runs under AddressSanitizer and UBSan."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tubelet
from tests.cpp import recording
from tests.cpp.recording import Picture

MODES = ["live", "clip"]
NOTHING = tubelet.Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))


def track(stream, pictures, rate=None, detector=False):
    frames = []
    for i, picture in enumerate(pictures):
        time, given = rate and 100 + i / rate, None if detector else picture.detections
        frames += stream.push(picture.image, format=picture.format, time=time, detections=given)
    return frames + stream.flush()


def assert_same(ours, pythons, least_objects=1):
    assert len(ours) == len(pythons)
    assert sum(map(len, pythons)) >= least_objects
    for frame, python in zip(ours, pythons, strict=True):
        objects = np.reshape(frame["objects"], (-1, 7))
        assert frame["index"] == frame["tag"] == python.index
        assert (frame["time"], frame["keyframe"]) == (python.time, python.keyframe)
        assert objects[:, 0].tolist() == python.ids.tolist()
        assert objects[:, 1].tolist() == python.class_ids.tolist()
        assert frame["ended_ids"] == python.ended_ids.tolist()
        np.testing.assert_allclose(objects[:, 2], python.scores, rtol=0, atol=1e-3)
        np.testing.assert_allclose(objects[:, 3:], python.boxes, rtol=0, atol=0.5)


@pytest.mark.parametrize("mode", MODES)
def test_street(replay, engine, street, mode):
    pythons = track(engine.stream(mode=mode, detector=False), street, rate=10)
    assert_same(replay(street, mode=mode, rate=10), pythons, least_objects=len(street))


@pytest.mark.parametrize("mode", MODES)
def test_detrs_detections_of_a_crowd(replay, engine, footage, mode):
    folder = footage / "val" / "TUD-Campus"
    images, rows = (
        recording.decode(folder / "video.mp4", 50),
        np.loadtxt(folder / "det/detr-r50.txt", delimiter=",", dtype=np.float32),
    )
    rows[:, 4:6] += rows[:, 2:4]
    found = [rows[rows[:, 0] == i + 1] for i in range(len(images))]
    pictures = [
        Picture(image, "rgb", tubelet.Detections(each[:, 2:6], each[:, 6], np.zeros(len(each), np.int64)))
        for image, each in zip(images, found, strict=True)
    ]
    pythons = track(engine.stream(mode=mode, every=5, detector=False), pictures)
    assert_same(replay(pictures, mode=mode, every=5), pythons, least_objects=100)


def test_the_detector_sees_the_last_frame_after_its_buffer_is_freed(replay, engine, exported):
    pictures = recording.street(4, "nv12")
    pythons = track(engine.stream(mode="clip", every=8), pictures, detector=True)
    assert [frame.keyframe for frame in pythons] == [True, False, False, True]
    assert_same(replay(pictures, bundle=exported, mode="clip", every=8, detector=1), pythons)


@pytest.mark.parametrize(("mode", "pad"), [("live", 0), ("clip", 13)])
def test_formats_and_sizes_that_change_from_frame_to_frame(replay, engine, street, mode, pad):
    clips = [recording.decode(recording.STREET, 12, format) for format in recording.FFMPEG_FORMATS]
    pictures = []
    for i, picture in enumerate(street[:12]):
        image = clips[i % 4][i][:, : 768 - 2 * i]
        pictures.append(Picture(image, list(recording.FFMPEG_FORMATS)[i % 4], picture.detections))
    pythons = track(engine.stream(mode=mode, every=3, detector=False), pictures)
    assert_same(replay(pictures, mode=mode, every=3, pad=pad), pythons)


@pytest.mark.parametrize("mode", MODES)
def test_late_detections_across_a_cut_and_empty_keyframes(replay, engine, street, mode):
    upside_down = [Picture(picture.image[::-1], "rgb", NOTHING) for picture in street[:12]]
    pictures = street[:10] + upside_down + street[40:53]
    pythons = track(engine.stream(mode=mode, every=4, detector=False), pictures)
    assert any(len(frame.ended_ids) for frame in pythons[:-1])
    assert_same(replay(pictures, mode=mode, every=4, late=1), pythons)


def test_options(replay, engine, street):
    options = {"budget": 0.5, "min_score": 0.5, "classes": ["CAR", "bus"]}
    pythons = track(engine.stream(detector=False, **options), street[:20])
    assert_same(replay(street[:20], **options), pythons)


@pytest.mark.parametrize("mode", MODES)
def test_a_reset_and_a_flush_each_start_anew(replay, engine, street, mode):
    pythons = track(engine.stream(mode=mode, every=4, detector=False), street[:7])
    assert_same(replay(street[:7], mode=mode, every=4, late=1, interrupt=6, passes=2), pythons * 2)


@pytest.mark.parametrize("count", [1, 5])
def test_a_clip_that_ends_on_a_keyframe(replay, engine, street, count):
    pythons = track(engine.stream(mode="clip", every=4, detector=False), street[:count])
    assert_same(replay(street[:count], mode="clip", every=4), pythons, least_objects=count - 1)


def test_follow(replay, engine, street):
    boxes = street[0].detections.boxes
    pythons = track(engine.follow(boxes), street[:20])
    assert_same(replay(street[:20], follow=boxes), pythons, least_objects=20)


@pytest.mark.parametrize("mode", MODES)
def test_more_tracks_and_detections_than_the_bundle_holds(replay, bundle, street, tmp_path, mode):
    small = shutil.copytree(bundle, tmp_path / "small")
    manifest = json.loads((small / "manifest.json").read_text())
    manifest["axes"].update(
        rows={"least": 4, "usual": 4, "most": 4}, found={"least": 4, "usual": 4, "most": 8}
    )
    (small / "manifest.json").write_text(json.dumps(manifest))
    boxes = np.float32([[30 * i, 200, 30 * i + 25, 280] for i in range(20)])
    many = tubelet.Detections(boxes, np.float32([0.97, 0.99] * 10), np.zeros(20, np.int64))
    pictures = [replace(picture, detections=many) for picture in street[:6]]
    pythons = track(tubelet.Engine(small, backend="cpu").stream(mode=mode, every=2, detector=False), pictures)
    ours = replay(pictures, bundle=small, mode=mode, every=2)
    assert_same(ours, pythons)
    assert all(frame["crowded"] for frame in ours)


@pytest.mark.parametrize("mode", MODES)
def test_eight_threads_give_what_each_stream_gives_alone(replay, street, mode):
    settings = {"mode": mode, "every": 3, "streams": 8, "threads": 2}
    alone = replay(street[:12], together=0, **settings)
    assert len(alone) == sum(range(5, 13))
    assert any(frame["objects"] for frame in alone)
    assert replay(street[:12], **settings) == alone
