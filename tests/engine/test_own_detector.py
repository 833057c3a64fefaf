"""Callables, other classes, regions and sizes."""

import numpy as np
import pytest
import supervision

from tests.cpp.recording import STREET, decode
from tests.detectors.models import decoded
from tests.engine.scenes import Scene, play
from tubelet import Detections, Engine, TubeletError
from tubelet.boxes import iou

SCENE = Scene()
MANY = [f"kind {number}" for number in range(300)]


def engine_with(detector, **options):
    return Engine(backend="cpu", threads=1, detector=detector, **options)


@pytest.mark.parametrize("mode", ["live", "clip"])
def test_a_callable_sees_the_keyframes_and_no_others(mode):
    seen = []
    engine = engine_with(lambda image: seen.append(image[0, 0, 1]) or SCENE.detect(image))
    frames = play(engine.stream(mode=mode, every=4), SCENE, 9, given=False)
    assert seen == [frame.index for frame in frames if frame.keyframe] == [0, 4, 8]
    assert [frame.detected.tolist() for frame in frames] == [[frame.keyframe] * 3 for frame in frames]


@pytest.mark.parametrize("format", ["bgr", "grey", "nv12"])
def test_a_callable_gets_rgb_whatever_is_pushed(format):
    seen = []
    stream = engine_with(lambda image: seen.append(image) or ([], [], [])).stream(roi=[100, 50, 300, 151])
    stream.push(decode(STREET, 1, format)[0], format=format)
    expected = decode(STREET, 1, "grey" if format == "grey" else "rgb")[0][50:151, 100:300].astype(int)
    assert seen[0].shape == (101, 200, 3)
    assert abs(seen[0] - np.atleast_3d(expected)).mean() < 3


def test_supervision_goes_in_by_class_name_and_comes_out_with_ids():
    def detect(image):
        names = {"class_name": np.array(["Dog", "car", "person"])}
        return supervision.Detections(SCENE.detect(image).boxes, confidence=np.full(3, 0.6), data=names)

    out = play(engine_with(detect).stream(), SCENE, 1, given=False)[0].to_supervision()
    assert (out["class_name"].tolist(), out.tracker_id.tolist()) == (["dog", "car", "person"], [1, 2, 3])
    assert np.allclose(Detections.from_supervision(out).boxes, SCENE.boxes(0), atol=0.01)
    assert supervision.BoxAnnotator().annotate(SCENE.image(0), out).tolist() != SCENE.image(0).tolist()
    with pytest.raises(TubeletError, match="give the detector's class names"):
        play(engine_with(detect, labels=["fish"]).stream(), SCENE, 1, given=False)


@pytest.mark.parametrize(("min_score", "count"), [(None, 2), (0.25, 3), (0.7, 1)])
def test_min_score_is_on_the_detectors_scale_and_weaker_scores_continue_a_track(min_score, count):
    def detect(image):
        index = image[0, 0, 1]
        return SCENE.detections(index, np.array([0.8, 0.5, 0.27]) * (0.7 if index > 1 else 1))

    last = play(engine_with(detect).stream(every=1, min_score=min_score), SCENE, 6, given=False)[-1]
    assert last.ids.tolist() == [1, 2, 3][:count]


def test_any_number_of_classes():
    """Forty a frame, of which the first stays and the others are always new."""
    scene = Scene(count=40, columns=8)
    stream = engine_with(None, labels=MANY).stream(every=1, detector=False)
    for index in range(5):
        scene.blocks[1:] = Scene(seed=index + 1, count=39).blocks
        class_ids = np.concatenate([[299], 39 * index + np.arange(39)])
        (frame,) = stream.push(
            scene.image(0), time=5 * index, detections=scene.detections(0, 0.99, class_ids)
        )
        cells = iou(frame.boxes[frame.detected], scene.boxes(0)).argmax(1)
        assert len(cells) == 40
        assert frame.labels[frame.detected].tolist() == [MANY[number] for number in class_ids[cells]]
        assert (frame.ids[0], frame.class_ids[0]) == (1, 299)


@pytest.mark.parametrize(("later", "same"), [("Truck", True), ("eel", False)])
def test_only_look_alikes_share_a_track_whose_object_looks_different(later, same):
    scene = Scene()
    labels = ["eel", "Truck", "fish", "car"]
    stream = engine_with(None, labels=labels).stream(every=1, detector=False)
    for index, label in enumerate(["car"] * 2 + [later] * 5):
        scene.blocks = Scene(seed=int(label == later)).blocks
        (frame,) = stream.push(
            scene.image(index), detections=scene.detections(index, 0.99, labels.index(label))
        )
    assert (frame.ids.tolist(), set(frame.labels)) == ([1, 2, 3] if same else [4, 5, 6], {later})


def test_classes_filter_by_the_detectors_names():
    engine = engine_with(lambda image: SCENE.detections(0, 0.9, [0, 1, 2]), labels=["eel", "fish", "car"])
    for name in engine.labels:
        assert play(engine.stream(classes=[name]), SCENE, 1, given=False)[0].labels.tolist() == [name]
    with pytest.raises(TubeletError, match="choose from eel, fish, car"):
        engine.stream(classes=["person"])


def test_a_region_leaves_out_the_rest_and_keeps_the_frames_pixels():
    stream = engine_with(None).stream(mode="clip", every=2, detector=False, roi=[80, 0, 999, 80])
    last = play(stream, SCENE, 4)[-1]
    assert np.allclose(last.boxes, SCENE.boxes(3)[1:], atol=2)
    assert (last.size, last.image.tolist()) == ((240, 80), SCENE.image(3).tolist())


def test_the_default_detector_gets_fewer_pixels_and_finds_the_same_objects():
    engine, shapes, (image,) = engine_with(None, detector_size=384), [], decode(STREET, 1)

    def spy(name, stage, *tensors):
        shapes.extend([tensors[0].shape[2:]] * (name == "detect"))
        return stage(*tensors)

    engine.backend.time_stages(spy)
    height, width = image.shape[:2]
    whole, half = (engine.stream(roi=roi).push(image)[0] for roi in (None, [width // 2, 0, width, height]))
    assert shapes[0] == (round(384 * height / width), 384)
    assert len(half)
    assert half.boxes[:, 0].min() >= width // 2
    assert iou(half.boxes, whole.boxes).max() > 0.7


def test_the_default_detector_finds_the_same_in_int8_on_a_real_picture():
    bundle, (image,) = engine_with(None, detector_size=640).bundle, decode(STREET, 1)
    (boxes, scores, labels), (others, their_scores, their_labels) = (
        decoded(bundle, image, precision) for precision in ("fp32", "uint8")
    )
    sure = scores > 0.95
    alike = (labels[sure, None] == their_labels) & (their_scores > 0.85)
    assert sure.any()
    overlaps = (iou(boxes[sure], others) * alike).max(1)
    assert overlaps.min() > 0.75
    assert np.median(overlaps) > 0.9


@pytest.mark.parametrize("mode", ["live", "clip"])
def test_a_group_is_tracked_and_reported_as_one(mode):
    labels = ["eel", "fish", "crab"]
    engine = engine_with(None, labels=labels, groups={"swimmer": ["eel", "fish"]})
    stream, frames = engine.stream(mode=mode, every=1, detector=False, classes=["swimmer"]), []
    for index in range(6):
        frames += stream.push(
            SCENE.image(index), detections=SCENE.detections(index, 0.99, [index // 3, 1, 2])
        )
    last = (frames + stream.flush())[-1]
    assert (last.ids.tolist(), last.labels.tolist()) == ([1, 2], ["swimmer"] * 2)


@pytest.mark.parametrize(
    ("options", "stream", "message"),
    [
        ({"detector_size": 2000}, {}, "from 64 to 1333"),
        ({"labels": ["eel"]}, {}, "no detector for these labels"),
        ({"detector": print, "detector_size": 320}, {}, "sizes its own input"),
        ({"detector": SCENE.detect}, {"roi": [230, 0, 400, 80]}, "must cover 16 pixels .* 240x80"),
        ({"detector": lambda image: ([[0, 0, 9, 9]], [0.9], [80])}, {}, "class_ids from 0 to 79"),
    ],
)
def test_refusals(options, stream, message):
    with pytest.raises(TubeletError, match=message):
        Engine(backend="cpu", **options).stream(**stream).push(SCENE.image(0))
