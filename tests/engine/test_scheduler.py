"""Work is spent by the second, and only where something happens."""

from collections import Counter

import numpy as np
import pytest

from tests.engine.scenes import MODES, NOTHING, Scene, Street, all_ids, run
from tubelet.boxes import iou


@pytest.fixture
def calls(engine, monkeypatch):
    counted, real = Counter(), engine.backend.run

    def counting(program, requests):
        counted[program] += 1
        return real(program, requests)

    monkeypatch.setattr(engine.backend, "run", counting)
    return counted


def keyframes(frames):
    return [frame.index for frame in frames if frame.keyframe]


def stroll(rate, seconds=4):
    street = Street()
    return [
        street.shot({k: (20 + round(40 * i / rate), 20 + 70 * k) for k in range(3)})
        for i in range(seconds * rate)
    ]


@MODES
@pytest.mark.parametrize("rate", [10, 30, 60])
def test_the_work_of_a_second_does_not_depend_on_the_frame_rate(engine, calls, mode, rate):
    shots = stroll(rate)
    frames = run(engine.stream(mode=mode, detector=False), shots, rate)
    assert 11 <= len(keyframes(frames)) <= 16
    assert 28 <= calls[f"{mode}.rgb"] <= 44
    for frame, (_, truth) in list(zip(frames, shots, strict=True))[rate // 3 :]:
        assert iou(frame.boxes, truth.boxes).diagonal().min() > 0.75


def test_effort_scales_the_keyframes(engine):
    counts = [len(keyframes(run(engine.stream(detector=False, effort=e), stroll(30), 30))) for e in (0.5, 2)]
    assert counts == [pytest.approx(7, abs=2), pytest.approx(25, abs=3)]


@MODES
@pytest.mark.parametrize("every", [1, 7])
def test_every_is_exact_whatever_moves(engine, mode, every):
    frames = run(engine.stream(mode=mode, every=every, detector=False), [Street().shot({"a": (50, 50)})] * 43)
    assert keyframes(frames) == list(range(0, 43, every))


@pytest.mark.parametrize(("budget", "count"), [(1 / 8, 83), (1 / 8, 130), (1 / 4, 45)])
def test_a_budget_is_a_cap_with_the_first_and_last_frames_counted(engine, budget, count):
    shots = [(Scene(speed=6.0).image(i), NOTHING) for i in range(count)]
    frames = run(engine.stream(mode="clip", budget=budget, detector=False), shots, rate=5)
    assert 0.6 * budget * count < len(keyframes(frames)) <= budget * count


@MODES
def test_a_still_minute_idles_through_noise_flicker_and_a_clock_and_wakes_at_once(engine, calls, mode):
    street, random, rate = Street(), np.random.default_rng(0), 10
    grain = random.normal(0, 5, (7, 240, 360, 3)).astype(np.float32)
    digits = random.integers(0, 2, (70, 4, 4, 1)).repeat(3, 1).repeat(2, 2) * 255

    def shots():
        for i in range(62 * rate):
            newcomer = {"c": (6 * (i - 60 * rate) - 15, 180)} if i >= 60 * rate else {}
            image, found = street.shot({"a": (60, 50), "b": (220, 100), **newcomer})
            image[6:18, 330:338] = digits[i // rate]
            noisy = image * np.float32(1 + 0.05 * np.sin(2.1 * i)) + grain[i % 7]
            yield noisy.clip(0, 255).astype(np.uint8), found

    frames = run(engine.stream(mode=mode, detector=False, images=False), shots(), rate)
    still = frames[: 60 * rate - 1]
    assert {tuple(frame.ids) for frame in still} == {(1, 2)}
    assert len(keyframes(still)) <= 12
    assert calls[f"{mode}.rgb"] < 90
    assert any(frame.detected[frame.ids == 3].any() for frame in frames[60 * rate :][: rate // 2])


def test_a_parked_object_outlasts_the_detectors_misses(engine):
    image, found = Street().shot({"a": (60, 50)})
    shots = [(image, NOTHING if 10 < i < 90 else found) for i in range(150)]
    assert {tuple(f.ids) for f in run(engine.stream(detector=False), shots, rate=5)} == {(1,)}


@pytest.mark.parametrize("count", [1, 2, *range(118, 130)])
def test_an_idle_clip_gives_out_frames_as_it_goes_and_may_end_on_any(engine, count):
    stream, (image, found) = engine.stream(mode="clip", detector=False), Street().shot({"a": (60, 50)})
    early = [frame for _ in range(count) for frame in stream.push(image, detections=found)]
    assert len(early) >= count - 90
    assert [(f.index, f.ids.tolist()) for f in early + stream.flush()] == [(i, [1]) for i in range(count)]


@MODES
def test_a_time_lapse_gets_the_detector_on_most_frames(engine, mode):
    street, random = Street(size=(360, 540)), np.random.default_rng(0)
    places = random.integers(-45, 46, (40, 4)) + 100 + 90 * np.arange(4)
    shots = [street.shot({k: (int(x), 20 + 85 * k) for k, x in enumerate(row)}) for row in places]
    frames = run(engine.stream(mode=mode, detector=False), shots)
    assert len(keyframes(frames)) > 20
    assert len(all_ids(frames[10:])) <= 6


def test_the_time_for_which_an_object_stood_in_view_does_not_count_as_lost(engine):
    street = Street()
    shots = [street.shot({} if 40 <= i < 50 else {"a": (60, 50)}) for i in range(55)]
    frames = run(engine.stream(detector=False), shots, rate=5)
    assert all_ids(frames) == all_ids(frames[-1:]) == {1}
