"""Streams share nothing, and keep nothing that they do not need."""

import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.scenes import NOTHING, Scene, contents, play
from tubelet import Detections, TubeletError

MODES = ("live", "clip")
OPTIONS = st.fixed_dictionaries({"mode": st.sampled_from(MODES), "every": st.sampled_from([1, 2, 5, "auto"])})
# A video: for each frame, which of three objects the detector sees, and the seconds since the last frame.
VIDEOS = st.tuples(
    st.integers(0, 99).map(Scene),
    st.lists(st.tuples(st.sets(st.integers(0, 2)), st.sampled_from([0, 0.04, 1.5])), min_size=6, max_size=10),
)


def pushes(video):
    scene, steps = video
    for index, time in enumerate(np.cumsum([elapsed for _, elapsed in steps]).tolist()):
        seen, found = sorted(steps[index][0]), scene.detections(index)
        yield (
            scene.image(index),
            time,
            Detections(found.boxes[seen], found.scores[seen], found.class_ids[seen]),
        )


def feed(stream, video):
    return [
        f for image, time, found in pushes(video) for f in stream.push(image, time=time, detections=found)
    ]


@settings(max_examples=6)
@given(OPTIONS, VIDEOS, VIDEOS)
def test_results_depend_on_neither_the_past_nor_the_company(engine, options, video, other):
    alone, used, first, second = (engine.stream(**options, detector=False) for _ in range(4))
    expected = feed(alone, video) + alone.flush()

    feed(used, other)
    used.reset()
    assert contents(feed(used, video) + used.flush()) == contents(expected)

    batched, company = [], pushes(other)
    for mine in pushes(video):
        images, times, found = zip(*filter(None, (next(company, None), mine)), strict=True)
        batched += engine.push([second, first][-len(images) :], images, times=times, detections=found)[-1]
    assert contents(batched + first.flush()) == contents(expected)

    assert [frame.index for frame in expected] == list(range(len(video[1])))
    ended = set()
    for frame in expected:
        assert len(set(frame.ids.tolist()) - ended) == len(frame)
        assert not ended & set(frame.ended_ids.tolist())
        ended.update(frame.ended_ids.tolist())


@pytest.mark.parametrize("mode", MODES)
def test_ids_start_at_one_in_each_stream(engine, mode):
    for seed in (1, 2):
        frames = play(engine.stream(mode=mode, every=2, detector=False), Scene(seed), 5)
        assert frames[-1].ids.tolist() == [1, 2, 3]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("step", "ids"), [(0.02, [1, 2, 3]), (1.0, [4, 5, 6])])
def test_tracks_age_by_the_time_that_empty_frames_take(engine, mode, step, ids):
    scene, stream, frames = Scene(speed=0.1), engine.stream(mode=mode, every=1, detector=False), []
    for index in range(14):
        found = NOTHING if 4 <= index < 11 else scene.detections(index)
        frames += stream.push(scene.image(index), time=index * step, detections=found)
    assert (frames + stream.flush())[-1].ids.tolist() == ids


@pytest.mark.parametrize("mode", MODES)
def test_an_interruption_ends_the_tracks_but_not_the_numbering(engine, mode):
    scene, stream, frames = Scene(), engine.stream(mode=mode, every=3, detector=False), []
    for index in range(9):
        frames += stream.interrupt() if index == 5 else []
        frames += stream.push(scene.image(index), detections=scene.detections(index))
    frames += stream.flush()
    assert [(f.index, f.ids.tolist()) for f in frames] == [
        (i, [1, 2, 3] if i < 5 else [4, 5, 6]) for i in range(9)
    ]
    assert [id for frame in frames[:6] for id in frame.ended_ids] == [1, 2, 3]


@pytest.mark.parametrize("mode", MODES)
def test_a_crowd_of_500_is_tracked(engine, mode, caplog):
    scene = Scene(count=500, columns=25, side=24, cell=40, speed=0.5)
    last = play(engine.stream(mode=mode, every=2, detector=False), scene, 4)[-1]
    assert last.ids.tolist() == list(range(1, 501))
    assert np.median(abs(last.boxes - scene.boxes(3))) < 2
    assert not caplog.text


@pytest.mark.parametrize("mode", MODES)
def test_past_the_capacity_the_weakest_are_left_out_and_the_user_is_told_once(engine, mode, caplog):
    scene, stream = (
        Scene(count=600, columns=30, side=24, cell=40),
        engine.stream(mode=mode, every=1, detector=False),
    )
    found = scene.detections(0, scores=np.where(np.arange(600) < 88, 0.95, 0.99))
    frames = [f for _ in range(2) for f in stream.push(scene.image(0), detections=found)] + stream.flush()
    assert np.allclose(frames[-1].boxes, scene.boxes(0)[88:], atol=2)
    assert caplog.messages == ["more than 512 tracks at once, so the weakest are left out"]


@pytest.mark.parametrize("mode", MODES)
def test_memory_stays_flat_while_tracks_come_and_go(engine, mode):
    """benchmarks/endurance.py does this for 100,000 frames."""
    scenes, stream = [Scene(seed) for seed in range(2)], engine.stream(mode=mode, every=5, detector=False)
    held = []
    tracemalloc.start()
    for index in range(120):
        scene = scenes[index // 10 % 2]
        stream.push(scene.image(index % 10), time=index, detections=scene.detections(index % 10))
        if index % 40 == 39:
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[0] < 50_000


def test_a_huge_frame_is_refused_and_the_stream_goes_on(engine):
    scene, stream = Scene(), engine.stream(detector=False)
    with pytest.raises(TubeletError, match="8193x2; each side must be from 1 to 8192"):
        stream.push(np.zeros((2, 8193, 3), np.uint8), detections=NOTHING)
    assert play(stream, scene, 1)[0].index == 0


def test_detections_of_another_type_are_refused_by_name(engine):
    with pytest.raises(TubeletError, match=r"got tuple; give tubelet\.Detections"):
        engine.stream(detector=False).push(Scene().image(0), detections=([[0, 0, 9, 9]], [0.99], [0]))
