"""What the shipped bundle makes of scenes whose truth is known."""

import numpy as np
import pytest

import tubelet
from tests.engine.scenes import NOTHING, Scene, play
from tubelet.boxes import iou
from tubelet.evaluation.tracking import score_tracks
from tubelet.media.mot import Rows, read_sequence

MODES = pytest.mark.parametrize("mode", ["clip", "live"])


@pytest.fixture(scope="module")
def engine():
    return tubelet.Engine(backend="cpu", threads=1)


def run(stream, pushes):
    """pushes: an image and its detections for each frame."""
    out = [stream.push(image, time=i / 25, detections=found) for i, (image, found) in enumerate(pushes)]
    return [frame for frames in out for frame in frames] + stream.flush()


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
        assert iou(frame.boxes, scene.boxes(frame.index)).diagonal().min() > 0.75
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


@MODES
def test_nothing_is_carried_across_a_cut(engine, mode):
    scene = Scene(count=1)
    shade = np.linspace(-90, 90, scene.background.shape[1])[:, None]
    pushes = [shot(scene, i) for i in range(36)]
    pushes = [((image + (shade if i < 19 else -shade)).clip(0, 255).astype(np.uint8), found)
              for i, (image, found) in enumerate(pushes)]  # fmt: skip
    frames = run(engine.stream(mode=mode, detector=False), pushes)
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 19 + [[2]] * 17
    assert frames[19].keyframe


def test_clip_mode_traces_an_object_back_to_where_it_appeared(engine):
    scene = Scene(count=1)
    pushes = [empty(scene) if i < 11 else shot(scene, i) for i in range(25)]
    frames = run(engine.stream(mode="clip", every=8, detector=False), pushes)
    assert [len(frame) for frame in frames] == [0] * 11 + [1] * 14


@MODES
def test_one_lucky_score_does_not_keep_a_false_alarm_in_view(engine, mode):
    scene = Scene(count=2)
    pushes = [shot(scene, i, scores=[0.999, 0.995 if i == 0 else 0.95]) for i in range(30)]
    frames = run(engine.stream(mode=mode, every=1, min_score=0.99, detector=False), pushes)
    assert all(frame.ids.tolist() == [1] for frame in frames[5:])


@MODES
def test_weaker_detections_continue_a_track_for_as_long_as_they_come(engine, mode):
    scene = Scene(count=1)
    pushes = [shot(scene, i, scores=0.95 if i == 0 else 0.5) for i in range(40)]
    frames = run(engine.stream(mode=mode, every=1, detector=False), pushes)
    assert all(frame.ids.tolist() == [1] for frame in frames)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (0, 135, 0)])
def test_a_blank_frame_is_no_cut(engine, colour):
    scene = Scene(count=2)
    pushes = [shot(scene, i) for i in range(20)]
    pushes[10] = np.full_like(scene.background, colour), NOTHING
    tracked = run(engine.stream(mode="live", every=4, detector=False), pushes)
    followed = run(engine.follow(scene.boxes(0)), pushes)
    assert tracked[-1].ids.tolist() == followed[-1].ids.tolist() == [1, 2]


@pytest.mark.parametrize(("budget", "count"), [(1 / 8, 83), (1 / 8, 130), (1 / 4, 45)])
def test_auto_keeps_to_its_budget_with_the_first_and_last_frames_counted(engine, budget, count):
    # Objects that are never reported keep something new moving, so it would like more calls.
    scene = Scene(speed=6.0)
    frames = run(
        engine.stream(mode="clip", budget=budget, detector=False),
        [(scene.image(i), NOTHING) for i in range(count)],
    )
    assert 0.6 * budget * count < sum(frame.keyframe for frame in frames) <= budget * count


def test_follow_has_no_box_while_its_object_is_hidden(engine):
    scene = Scene(count=1, speed=0.2)
    stream = engine.follow(scene.boxes(0))
    images = [scene.background if 10 <= i < 16 else scene.image(i) for i in range(24)]
    frames = [stream.push(image)[0] for image in images]
    assert [frame.ids.tolist() for frame in frames] == [[1]] * 10 + [[]] * 6 + [[1]] * 8
    assert iou(frames[-1].boxes, scene.boxes(23))[0, 0] > 0.7


@pytest.mark.parametrize(("mode", "least"), [("clip", 52), ("live", 49)])
def test_real_pedestrians(engine, footage, mode, least):
    folder = footage / "val/TUD-Campus"
    found = tubelet.track(
        folder, engine=engine, mode=mode, min_score=0.993, detections=folder / "det/detr-r50.txt"
    )
    assert score_tracks([(read_sequence(folder), Rows.from_frames(found))]).combined.hota > least


def test_follow_keeps_a_car_in_view_while_it_turns(engine, footage):
    sequence = read_sequence(footage / "val/car-roundabout")
    frames = list(tubelet.follow(sequence.source, sequence.truth.boxes[:1], engine=engine))
    assert all(len(frame) == 1 for frame in frames)
    assert iou(frames[-1].boxes, sequence.truth.boxes[-1:])[0, 0] > 0.5
