"""What the shipped bundle makes of scenes whose truth is known."""

import numpy as np
import pytest

import tubelet
from tests.engine.scenes import MODES, NOTHING, Scene, Street, all_ids, play, run
from tubelet.boxes import iou
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import Rows, read_sequence


def empty(scene):
    return scene.background.copy(), NOTHING


def shot(scene, index, **detected):
    return scene.image(index), scene.detections(index, **detected)


@MODES
def test_boxes_stay_on_their_objects_between_keyframes(engine, mode):
    scene = Scene(speed=2.0)
    frames = play(engine.stream(mode=mode, every=8, detector=False), scene, 41)
    for frame in frames:
        assert frame.ids.tolist() == [1, 2, 3]
        assert iou(frame.boxes, scene.boxes(frame.index)).diagonal().min() > 0.65
        assert frame.detected.tolist() == [frame.index % 8 == 0] * 3


@MODES
@pytest.mark.parametrize("mistake", ["truck", "boat"])
def test_a_car_whose_class_flickers_keeps_its_id_and_label(engine, mode, mistake):
    scene, (car, other) = Scene(count=1), map(engine.labels.index, ("car", mistake))
    pushes = [shot(scene, i, class_ids=other if i % 6 == 4 else car) for i in range(24)]
    frames = run(engine.stream(mode=mode, every=2, detector=False), pushes)
    assert {(*frame.ids, *frame.labels) for frame in frames} == {(1, "car")}


@MODES
def test_an_object_that_was_hidden_comes_back_under_its_id(engine, mode):
    scene = Scene(count=1, speed=0.3)
    pushes = [empty(scene) if 12 <= i < 36 else shot(scene, i) for i in range(48)]
    frames = run(engine.stream(mode=mode, every=4, detector=False), pushes)
    assert {each for frame in frames for each in frame.ids} == {1}
    assert all(len(frame) == 1 for frame in frames[36:])


def test_clip_mode_traces_an_object_back_to_where_it_appeared(engine):
    scene = Scene(count=1)
    pushes = [empty(scene) if i < 11 else shot(scene, i) for i in range(25)]
    frames = run(engine.stream(mode="clip", every=8, detector=False), pushes)
    assert [len(frame) for frame in frames] == [0] * 11 + [1] * 14


@MODES
def test_weaker_detections_continue_a_track_for_as_long_as_they_come(engine, mode):
    scene = Scene(count=1)
    pushes = [shot(scene, i, scores=0.95 if i == 0 else 0.5) for i in range(40)]
    frames = run(engine.stream(mode=mode, every=1, detector=False), pushes)
    assert all(frame.ids.tolist() == [1] for frame in frames)


def test_follow_has_no_box_while_its_object_is_hidden(engine):
    scene = Scene(count=1, speed=0.2)
    stream = engine.follow(scene.boxes(0))
    images = [scene.background if 10 <= i < 16 else scene.image(i) for i in range(24)]
    frames = [stream.push(image)[0] for image in images]
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 10 + [[]] * 6 + [[1]] * 8
    assert iou(frames[-1].boxes, scene.boxes(23))[0, 0] > 0.7


@pytest.mark.parametrize(("mode", "least"), [("clip", 55), ("live", 50)])
def test_real_pedestrians(engine, footage, mode, least):
    folder = footage / "val/TUD-Campus"
    found = tubelet.track(folder, engine=engine, mode=mode, detections=folder / "det/yolo11n.txt")
    assert score_tracks([(read_sequence(folder), Rows.from_frames(found))]).combined.hota > least


def test_follow_keeps_a_car_in_view_while_it_turns(engine, footage):
    sequence = read_sequence(footage / "val/car-roundabout")
    frames = list(tubelet.follow(sequence.source, sequence.truth.boxes[:1], engine=engine))
    assert all(len(frame) == 1 for frame in frames)
    assert iou(frames[-1].boxes, sequence.truth.boxes[-1:])[0, 0] > 0.5


@MODES
def test_one_weak_detection_is_no_track_but_two_are(engine, mode):
    street = Street()
    things = [
        {"steady": (60 + i, 60), "once": (200, 60, 0.45 * (i == 10)), "twice": (200, 160, 0.45 * (i >= 10))}
        for i in range(40)
    ]
    frames = run(engine.stream(mode=mode, every=5, detector=False), map(street.shot, things))
    assert all_ids(frames) == {1, 2}
    assert frames[-1].boxes[1, :2] == pytest.approx([200, 160], abs=3)


@MODES
@pytest.mark.parametrize(("others", "ids"), [(0.95, {1, 2, 3}), (0.45, {1, 2, 3, 4})])
def test_a_middling_detection_is_doubted_only_beside_sure_ones(engine, mode, others, ids):
    street = Street()
    things = [
        {**{n: (40 + 100 * n + i, 60, others) for n in range(3)}, "sign": (200, 160, 0.32 * (i >= 10))}
        for i in range(40)
    ]
    assert all_ids(run(engine.stream(mode=mode, every=5, detector=False), map(street.shot, things))) == ids


@MODES
def test_one_box_with_two_classes_is_one_object(engine, mode):
    scene, classes = Scene(count=1), np.array([engine.labels.index(name) for name in ("dog", "sheep")])
    shots = [
        (scene.image(i), tubelet.Detections(scene.boxes(i) + np.c_[:2] / 4, np.array([0.6, 0.5]), classes))
        for i in range(12)
    ]
    frames = run(engine.stream(mode=mode, every=2, detector=False), shots)
    assert {(*frame.ids, *frame.labels) for frame in frames} == {(1, "dog")}


@MODES
def test_a_track_that_began_under_a_wrong_class_takes_the_right_one(engine, mode):
    scene, (wrong, right) = Scene(count=1), map(engine.labels.index, ("sheep", "dog"))
    shots = [shot(scene, i, class_ids=wrong if i < 4 else right) for i in range(24)]
    frames = run(engine.stream(mode=mode, every=2, detector=False), shots)
    assert all_ids(frames) == {1}
    assert frames[-1].labels.tolist() == ["dog"]


@MODES
def test_someone_who_stands_and_then_walks_off_keeps_one_box(engine, mode):
    street = Street()
    things = [{"a": (40 + 5 * max(i - 100, 0), 100)} for i in range(150)]
    frames = run(engine.stream(mode=mode, detector=False), map(street.shot, things))
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 150


@MODES
def test_fast_objects_that_follow_each_other_get_an_id_each(engine, mode):
    street = Street(side=60)
    things = [{i // 25: (36 * (i % 25) - 300, 100)} for i in range(100)]
    frames = run(engine.stream(mode=mode, detector=False), map(street.shot, things), rate=15)
    assert [all_ids(frames[start : start + 25]) for start in range(0, 100, 25)] == [{1}, {2}, {3}, {4}]
    assert not all_ids(frames[22:30])


@MODES
def test_objects_too_small_for_the_trunk_keep_their_ids(engine, mode):
    street = Street(size=(1440, 2560), side=12)
    things = [{k: (300 + 500 * k + (k + 1) * i, 300 + 200 * k) for k in range(3)} for i in range(30)]
    frames = run(engine.stream(mode=mode, detector=False, images=False), map(street.shot, things))
    assert all_ids(frames) == {1, 2, 3}
    assert iou(frames[-2].boxes, street.shot(things[-2])[1].boxes).diagonal().min() > 0.7


@MODES
def test_a_hidden_object_moves_with_the_camera(engine, mode):
    street = Street(size=(240, 640))
    pans = np.clip(np.arange(60) - 15, 0, 20) * 7
    shots = [
        street.shot({} if 12 <= i < 40 else {"a": (250, 100)}, view=(pan, 360)) for i, pan in enumerate(pans)
    ]
    frames = run(engine.stream(mode=mode, detector=False), shots)
    assert all_ids(frames) == all_ids(frames[-1:]) == {1}


@pytest.mark.parametrize(("max_age", "ids"), [(None, {1, 2}), (6, {1})])
def test_max_age_is_how_long_a_lost_object_keeps_its_id(engine, max_age, ids):
    street = Street()
    shots = [street.shot({} if 10 <= i < 32 else {"a": (100, 100)}) for i in range(40)]
    assert all_ids(run(engine.stream(detector=False, max_age=max_age), shots, rate=5)) == ids


@MODES
def test_min_length_leaves_out_what_is_seen_only_briefly(engine, mode):
    street = Street()
    shots = [street.shot({"a": (40 + i, 40), **({"b": (200, 150)} if i < 15 else {})}) for i in range(50)]
    frames = run(engine.stream(mode=mode, detector=False, min_length=1), shots)
    assert all_ids(frames) == {1}
    assert len(frames[0]) == (mode == "clip")


@pytest.mark.parametrize("roi", [None, (20, 10, 340, 230)])
def test_detections_in_an_ignored_polygon_are_dropped(engine, roi):
    notch = [(0, 0), (300, 0), (300, 200), (200, 200), (200, 80), (0, 80)]
    shot = Street().shot({"in": (40, 20), "also in": (230, 130), "in the notch": (100, 120), "b": (20, 180)})
    stream = engine.stream(detector=False, ignore=[notch, [20, 170, 90, 200, 20, 240]], roi=roi)
    assert run(stream, [shot])[0].boxes[:, :2] == pytest.approx(np.array([[100, 120]]), abs=0.01)
