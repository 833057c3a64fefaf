"""A cut is a suspicion: tracks end only if their objects are not found again."""

import numpy as np
import pytest

from tests.engine.scenes import MODES, NOTHING, Street, all_ids, run

OTHER = Street(seed=9).ground


def walkers(street, count, **view):
    return [street.shot({"a": (60 + i, 50), "b": (220, 140)}, **view) for i in range(count)]


def infrared(image):
    lamp = np.linspace(0.4, 1.3, image.shape[1])[:, None]
    return (image @ [[0.1] * 3, [0.7] * 3, [0.2] * 3] * lamp).clip(0, 255).astype(np.uint8)


def half_covered(image):
    return np.concatenate([OTHER[:, :200], image[:, 200:]], 1)


FALSE_CUTS = {
    "black frames": (range(20, 24), np.zeros_like),
    "green frames": (range(20, 24), lambda image: np.full_like(image, (0, 135, 0))),
    "a flash": (range(20, 24), lambda image: (image * 1.8 + 40).clip(0, 255).astype(np.uint8)),
    "infrared": (range(20, 60), infrared),
    "half covered": (range(20, 24), half_covered),
    "something at the lens": (range(20, 35), lambda image: OTHER),
}


@pytest.mark.parametrize("mode", ["clip", "live", "follow"])
@pytest.mark.parametrize("kind", FALSE_CUTS)
def test_ids_outlast_what_only_looks_like_a_cut(engine, mode, kind):
    shots, (during, change) = walkers(Street(), 60), FALSE_CUTS[kind]
    stream = (
        engine.follow(shots[0][1].boxes) if mode == "follow" else engine.stream(mode=mode, detector=False)
    )
    for i in during:
        shots[i] = change(shots[i][0]), shots[i][1] if kind in ("a flash", "infrared") else NOTHING
    frames = run(stream, shots)
    assert all_ids(frames) == all_ids(frames[-1:]) == {1, 2}


@MODES
def test_objects_that_are_recognised_refute_a_cut_for_one_that_has_changed(engine, mode):
    street, shots = Street(), []
    for i in range(40):
        street.ground = OTHER if i == 20 else street.ground
        shots.append(street.shot({"a": (60, 50), "b": (220, 140), "front" if i < 20 else "back": (220, 40)}))
    frames = run(engine.stream(mode=mode, detector=False), shots)
    assert all_ids(frames) == all_ids(frames[-1:]) == {1, 2, 3}


@MODES
def test_ids_outlast_a_quick_turn_of_the_camera(engine, mode):
    street = Street(size=(240, 640))
    shots = [street.shot({"a": (240, 50), "b": (300, 140)}, view=(130 * (i >= 20), 360)) for i in range(40)]
    frames = run(engine.stream(mode=mode, detector=False), shots)
    assert all_ids(frames) == all_ids(frames[-1:]) == {1, 2}


@MODES
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_true_cut_carries_no_id_over_even_to_an_object_in_the_same_place(engine, mode, seed):
    frames = run(
        engine.stream(mode=mode, detector=False), walkers(Street(), 40)[:20] + walkers(Street(seed), 40)[20:]
    )
    assert all_ids(frames[:20]) == {1, 2}
    assert all_ids(frames[20 if mode == "clip" else 23 :]) == {3, 4}


def test_follow_says_so_when_a_cut_ends_it(engine, caplog):
    shots = walkers(Street(), 10) + [(OTHER, NOTHING)] * 30
    assert not all_ids(run(engine.follow(shots[0][1].boxes), shots, rate=5)[10:])
    assert caplog.messages == ["nothing followed has been in view since 1.80 s; was the scene cut?"]
