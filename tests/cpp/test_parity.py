"""C++ against Python on the same pixels. The C++ side runs under AddressSanitizer and UBSan."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tubelet
from tests.cpp import recording
from tests.cpp.parity import assert_same, track
from tests.cpp.recording import NOTHING, Picture
from tests.engine.scenes import Scene

MODES = ["live", "clip"]


def blocks(count, speed=1.0):
    scene = Scene(speed=speed or 1.0)
    moments = [index * bool(speed) for index in range(count)]
    return [Picture(scene.image(i), "rgb", scene.detections(i, [0.7, 0.99, 0.9])) for i in moments]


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
    pythons = track(engine.stream(mode=mode, every=4, max_age=1, detector=False), pictures, rate=5)
    assert any(len(frame.ended_ids) for frame in pythons[:-1])
    assert_same(replay(pictures, mode=mode, every=4, max_age=1, rate=5, late=1), pythons)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0.05, "min_score": 0.97, "classes": ["CAR", "bus", "person"]},
        {"effort": 2, "max_age": 0.1, "min_length": 0.3},
    ],
)
def test_options(replay, engine, street, options):
    pythons = track(engine.stream(detector=False, **options), street[:20], rate=10)
    assert_same(replay(street[:20], rate=10, **options), pythons)


@pytest.mark.parametrize(("mode", "pad"), [("live", 0), ("clip", 5)])
def test_a_region_with_polygons_to_ignore(replay, engine, mode, pad):
    pictures, roi = blocks(12), [3, -5, 237, 77]
    polygons = [[0, 0, 80, 0, 80, 80, 40, 90, 0, 80], [120, -80, 200, 70, 50, 70]]
    pythons = track(engine.stream(mode=mode, roi=roi, ignore=polygons, detector=False), pictures)
    assert pythons[0].detection_indices.tolist() == [2]
    settings = {"roi": roi, "ignore": np.concatenate(polygons), "corners": [5, 3]}
    assert_same(replay(pictures, mode=mode, pad=pad, **settings), pythons)


def test_a_region_of_nv12_frames_widens_to_even_pixels(replay, engine):
    pictures, (x0, y0, x1, y1) = recording.street(8, "nv12"), (100, 50, 700, 500)
    parts = [
        Picture(
            np.vstack([p.image[y0:y1, x0:x1], p.image[576 + y0 // 2 : 576 + y1 // 2, x0:x1]]),
            "nv12",
            replace(p.detections, boxes=p.detections.boxes - [x0, y0] * 2),
        )
        for p in pictures
    ]
    pythons = track(engine.stream(mode="clip", detector=False), parts)
    pythons = [replace(frame, boxes=frame.boxes + [x0, y0] * 2) for frame in pythons]
    assert_same(replay(pictures, mode="clip", roi=[x0 + 1, y0 + 1, x1 - 1, y1 - 1], pad=3), pythons)


@pytest.mark.parametrize("mode", MODES)
def test_a_still_scene_and_then_motion(replay, engine, mode):
    pictures = blocks(100, speed=0) + blocks(20)
    pythons = track(engine.stream(mode=mode, detector=False), pictures)
    assert_same(replay(pictures, mode=mode, late=1), pythons, least_objects=300)


@pytest.mark.parametrize("lasting", [0, 1])
def test_a_clip_may_end_on_any_frame_of_a_still_scene(replay, engine, lasting):
    """On one that was skipped, one that was only checked for motion, and one that gave out frames."""
    stream, (still,), count = engine.stream(mode="clip", detector=False), blocks(1), 1
    while not stream.push(still.image, time=100 + (count - 1) / 10):
        if stream.needs_detections:
            stream.give(still.detections)
        count += 1
    pictures = [still] * (count + 2)
    ours = replay(pictures, mode="clip", rate=10, streams=4, together=0, lasting=lasting)
    for first in range(4):
        pythons = track(engine.stream(mode="clip", detector=False), pictures, rate=10, first=first)
        assert_same(ours[: len(pythons)], pythons, first=first)
        del ours[: len(pythons)]


@pytest.mark.parametrize("mode", MODES)
def test_an_interrupt_ends_the_tracks_and_ids_go_on(replay, engine, mode):
    pictures, settings = blocks(16), {"interrupt": [6, 7]}
    pythons = track(engine.stream(mode=mode, every=4, detector=False), pictures, **settings)
    assert min(pythons[-1].ids) > max(pythons[0].ids)
    assert_same(replay(pictures, mode=mode, every=4, late=1, **settings), pythons)


@pytest.mark.parametrize("mode", MODES)
def test_postponed_keyframes(replay, engine, mode):
    pictures, postponed, pythons = blocks(15), [0, 4, 5, 14], []
    stream = engine.stream(mode=mode, every=4, detector=False)
    for index, picture in enumerate(pictures):
        pythons += stream.push(picture.image)
        if stream.needs_detections:
            pythons += stream.give(None if index in postponed else picture.detections)
    pythons += stream.flush()
    assert [frame.index for frame in pythons if frame.keyframe][:2] == [1, 6]
    assert_same(replay(pictures, mode=mode, every=4, late=1, postpone=postponed), pythons)


@pytest.mark.parametrize("mode", MODES)
def test_a_reset_and_a_flush_each_start_anew(replay, engine, street, mode):
    pythons = track(engine.stream(mode=mode, every=4, detector=False), street[:7])
    assert_same(replay(street[:7], mode=mode, every=4, late=1, reset=6, passes=2), pythons * 2)


@pytest.mark.parametrize("count", [1, 5])
def test_a_clip_that_ends_on_a_keyframe(replay, engine, street, count):
    pythons = track(engine.stream(mode="clip", every=4, detector=False), street[:count])
    assert_same(replay(street[:count], mode="clip", every=4), pythons, least_objects=count - 1)


def test_follow(replay, engine, street):
    boxes = street[0].detections.boxes
    pythons = track(engine.follow(boxes), street[:20])
    assert_same(replay(street[:20], follow=boxes, interrupt=9), pythons, least_objects=20)


@pytest.mark.parametrize("mode", MODES)
def test_more_tracks_and_detections_than_the_bundle_holds(replay, bundle, street, tmp_path, mode):
    small = shutil.copytree(bundle, tmp_path / "small")
    manifest = json.loads((small / "manifest.json").read_text())
    manifest["axes"].update(
        rows={"least": 4, "usual": 4, "most": 4}, detections={"least": 4, "usual": 4, "most": 8}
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
