"""Detections that the caller gives: with `push`, with `give`, or in a file."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import tubelet
from tests.engine.scenes import MODES, Scene, Street, all_ids, contents, play, run
from tubelet import Detections, TubeletError


@MODES
def test_giving_detections_when_asked_is_the_same_as_pushing_them(engine, mode):
    scene, stream, frames, asked = Scene(), engine.stream(mode=mode, every=6, detector=False), [], []
    for i in range(19):
        frames += stream.push(scene.image(i), time=i / 25)
        if stream.needs_detections:
            asked.append(i)
            frames += stream.give(scene.detections(i))
    assert asked == [0, 6, 12, 18]
    assert contents(frames + stream.flush()) == contents(play(stream, scene, 19))


@MODES
def test_a_keyframe_can_be_put_off_and_a_flush_loses_no_frame(engine, mode):
    scene, stream = Scene(), engine.stream(mode=mode, every=4, detector=False)
    with pytest.raises(TubeletError, match="no frame waits"):
        stream.give(None)
    frames = stream.push(scene.image(0))
    with pytest.raises(TubeletError, match=r"give\(\) its detections"):
        stream.push(scene.image(1))
    frames += stream.give(None) + stream.push(scene.image(1)) + stream.give(scene.detections(1))
    frames += [frame for i in (2, 3, 4) for frame in stream.push(scene.image(i))] + stream.flush()
    assert [(frame.index, frame.keyframe) for frame in frames] == [(i, i == 1) for i in range(5)]
    assert frames[-1].ids.tolist() == [1, 2, 3]


@MODES
def test_a_detected_row_leads_back_to_the_callers_detection(engine, mode):
    supervision = pytest.importorskip("supervision")
    scene, random, shots = Scene(), np.random.default_rng(0), []
    for i in range(13):
        boxes = np.concatenate([scene.boxes(i), scene.boxes(i)[:1] + 1])
        order, scores = random.permutation(4), np.array([*random.uniform(0.7, 1, 3), 0.5])
        found = supervision.Detections(boxes[order], confidence=scores[order], class_id=np.zeros(4, int))
        shots.append((scene.image(i), found))
    for frame in run(engine.stream(mode=mode, every=3, detector=False), shots):
        if frame.keyframe:
            assert np.allclose(shots[frame.index][1].xyxy[frame.detection_indices], frame.boxes, atol=4)
        else:
            assert frame.detection_indices.tolist() == [-1] * 3


@settings(max_examples=8)
@given(st.lists(st.floats(0.05, 1), min_size=3, max_size=3), st.integers(0, 2), st.floats(0, 1.0001))
def test_a_better_score_never_removes_a_track(engine, scores, which, better):
    def tracked(scores):
        shots = [(Scene().image(i), Scene().detections(i, scores)) for i in range(5)]
        return {x // 80 for x in run(engine.stream(every=2, detector=False), shots)[-1].boxes[:, 0]}

    assert tracked(scores) <= tracked([max(s, better * (i == which)) for i, s in enumerate(scores)])


def test_pushed_scores_are_not_held_to_the_default_detectors(engine):
    (frame,) = run(engine.stream(every=100), [Street().shot({"a": (50, 50, 0.6)})])
    assert frame.scores.tolist() == [pytest.approx(0.6)]


@pytest.mark.parametrize(
    ("box", "score", "message"),
    [([5, 5, 50, 50], 97, "divide per cent by 100"), ([0.1, 0.1, 0.5, 0.9], 0.9, "not fractions")],
)
def test_other_units_are_named(engine, box, score, message):
    with pytest.raises(TubeletError, match=message):
        engine.stream(detector=False).push(Street().ground, detections=Detections([box], [score], [0]))


@MODES
def test_a_hundred_classes_in_view_each_keep_their_label(mode):
    engine = tubelet.Engine(backend="cpu", threads=1, labels=[f"kind {n}" for n in range(300)])
    scene = Scene(count=100, columns=10, side=24, cell=40, speed=0.5)
    shots = [(scene.image(i), scene.detections(i, class_ids=3 * np.arange(100))) for i in range(5)]
    for frame in run(engine.stream(mode=mode, every=2, detector=False), shots):
        assert frame.labels.tolist() == [f"kind {3 * n}" for n in range(100)]


@MODES
def test_a_file_with_odd_frames_only_is_met_by_keyframes(engine, tmp_path, mode):
    scene = Scene()
    with (tmp_path / "in.jsonl").open("w") as file:
        for i in range(24):
            Image.fromarray(scene.image(i)).save(tmp_path / f"{i}.bmp")
            objects = [{"label": "car", "score": 0.9, "box": box} for box in scene.boxes(i).tolist()]
            print(json.dumps({"frame": i, "objects": objects * (i % 2)}), file=file)
    frames = list(
        tubelet.track(tmp_path, engine=engine, mode=mode, every=8, detections=tmp_path / "in.jsonl")
    )
    assert [frame.index for frame in frames if frame.keyframe][:3] == [1, 9, 17]
    assert all_ids(frames) == {1, 2, 3}
    assert all(len(frame) == 3 for frame in frames[1:])
