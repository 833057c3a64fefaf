from dataclasses import replace

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.media.clips import make_frame
from tubelet import Counter, TubeletError, to_pandas, track_table

IMAGE = np.zeros((200, 300, 3), np.uint8)
UPRIGHT = [150, 50, 150, 150]
SQUARE = [100, 50, 200, 50, 200, 150, 100, 150]


def walk(points, **shapes):
    """One box of 20 by 40, by its feet, at 25 frames a second. None is a frame on which it is hidden."""
    counter = Counter(**shapes)
    boxes = [[[p[0] - 10, p[1] - 40, p[0] + 10, p[1]]] if p else [] for p in points]
    events = [
        e for index, box in enumerate(boxes) for e in counter.update(make_frame(index, box, image=IMAGE))
    ]
    return events + counter.finish(), counter


def moves(points, **shapes):
    return [event.event for event in walk(points, **shapes)[0]]


def across(*xs, y=100):
    return [(x, y) for x in xs]


@pytest.mark.parametrize("line", [UPRIGHT, [150, 150, 150, 50], [140, 50, 160, 150]])
def test_directions_are_those_on_the_screen_whichever_end_comes_first(line):
    assert moves(across(100, 200, 100), lines=[line]) == ["right", "left"]
    flat = [line[1], line[0], line[3], line[2]]
    assert moves([(100, 100), (100, 190), (100, 100)], lines=[flat]) == ["down", "up"]


@given(st.lists(st.floats(146.1, 153.9), max_size=30), st.booleans())
def test_a_box_that_jitters_on_the_line_counts_once_or_not_at_all(jitter, goes_on):
    expected = ["right"] if goes_on else []
    assert moves(across(120, *jitter, 180 if goes_on else 120), lines=[UPRIGHT]) == expected
    assert moves(across(*np.clip(jitter, 147, 153)), lines=[UPRIGHT]) == []


def test_the_event_has_the_time_of_the_crossing_and_survives_being_hidden():
    (event,), counter = walk([(140, 100), None, (151, 100), (152, 100), (170, 100)], lines={"door": UPRIGHT})
    assert (event.name, event.frame, event.time, event.id, event.label) == ("door", 2, 0.08, 1, "person")
    assert counter.summary() == ["Across door: left none; right 1 person"]


def test_walking_round_the_end_is_no_crossing():
    assert moves([*across(100, 200, y=190), *across(200, 100)], lines=[UPRIGHT]) == ["left"]


def test_a_track_that_ends_just_past_the_line_has_crossed():
    assert moves(across(120, 140, 151), lines=[UPRIGHT]) == ["right"]


def test_time_in_a_zone():
    events, counter = walk(across(50, 110, 99, 101, 150, 250, 250, 150, 150), zones=[SQUARE])
    assert [(e.event, e.frame) for e in events] == [("enter", 1), ("exit", 5), ("enter", 7), ("exit", 8)]
    assert [events[1].seconds, events[3].seconds] == pytest.approx([0.16, 0.04])
    assert counter.summary() == ["Visits to zone 1: 2 person, 0.2 s in all, 0.1 s each"]


def test_concave_and_narrow_zones_and_one_on_the_frames_edge():
    notched = [(50, 50), (250, 50), (250, 150), (200, 150), (200, 80), (100, 80), (100, 150), (50, 150)]
    assert moves(across(20, 75, 150, 225), zones=[notched]) == ["enter", "exit"] * 2
    assert moves(across(140, 150, 160), zones=[[147, 0, 153, 0, 153, 150, 147, 150]]) == ["enter", "exit"]
    bottom = [100, 150, 200, 150, 200, 200, 100, 200]
    assert moves(across(50, 150, 250, y=200), zones=[bottom]) == ["enter", "exit"]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"lines": [[1, 2, 3]]}, "needs four numbers"),
        ({"lines": UPRIGHT}, "needs four numbers"),
        ({"lines": [[5, 5, 5, 5]]}, "the same point"),
        ({"zones": [UPRIGHT]}, "three or more corners"),
        ({"point": "feet"}, "choose from bottom, center"),
        ({"zones": [[0, 0, 9, 9, 9, 0, 0, 9]]}, "in order around it"),
        ({"lines": {"a": UPRIGHT}, "zones": {"a": SQUARE}}, "same name"),
    ],
)
def test_bad_shapes(shapes, message):
    with pytest.raises(TubeletError, match=message):
        Counter(**shapes)


def test_tables():
    box = [1, 2, 3, 4]
    frames = [
        make_frame(0, [box] * 2, label="car", ended=[2]),
        make_frame(1),
        make_frame(2, [box], label="truck"),
    ]
    tracks = pandas.DataFrame(track_table(frames))
    assert tracks[["id", "label", "frames", "first_time", "last_time"]].to_numpy().tolist() == [
        [1, "truck", 2, 0, 0.08],
        [2, "car", 1, 0, 0],
    ]
    objects = to_pandas(frames)
    assert objects.iloc[-1].tolist() == [2, 0.08, True, 1, "truck", pytest.approx(0.98), *box, True]
    assert list(to_pandas([])) == list(to_pandas(frames[1:2])) == list(objects)


@given(st.floats(0, 60), st.floats(5, 60), st.floats(2, 20))
def test_a_step_over_a_zone_is_one_visit(start, step, depth):
    band = [150, 20, 150 + depth, 20, 150 + depth, 180, 150, 180]
    assert moves(across(*np.arange(start + 20, 290, step)), zones=[band]) == ["enter", "exit"]


def test_a_step_that_grazes_a_corner_is_no_visit():
    assert moves([(80, 72), (122, 30)], zones=[SQUARE]) == []


@pytest.mark.parametrize(("point", "frames"), [("bottom", [2]), ("center", [4]), ("top-left", [6])])
def test_the_point_that_is_counted(point, frames):
    events, _ = walk([(100, y) for y in range(85, 170, 10)], lines=[[0, 100, 300, 100]], point=point)
    assert [event.frame for event in events] == frames


def parked(gap, place):
    """A car in the square for a second, a gap that ends its track, and a second track at `place`."""
    for index in range(60):
        before, time = index < 25, index / 25 + gap * (index >= 25)
        left = 110 if before else place
        boxes = [] if 25 <= index < 35 else [[left, 80, left + 30, 100]]
        ids = [1 if before else 2] * len(boxes)
        frame = make_frame(index, boxes, ids=ids, time=time, image=IMAGE, ended=[1] * (index == 24))
        yield replace(frame, gap=gap * (index == 25), wall_time=1e9 + time)


@pytest.mark.parametrize(
    ("gap", "place", "expected"),
    [
        (8, 112, [("enter", 1, 0), ("exit", 1, 59)]),
        (8, 160, [("enter", 1, 0), ("exit", 1, 24), ("enter", 2, 35), ("exit", 2, 59)]),
        (900, 112, [("enter", 1, 0), ("exit", 1, 24), ("enter", 2, 35), ("exit", 2, 59)]),
    ],
)
def test_a_short_gap_does_not_make_a_parked_car_visit_twice(gap, place, expected):
    counter = Counter(zones=[SQUARE])
    events = [event for frame in parked(gap, place) for event in counter.update(frame)] + counter.finish()
    assert sorted([(e.event, e.id, e.frame) for e in events], key=lambda e: e[2]) == expected


def test_a_visit_goes_on_in_the_next_run():
    frames, killed, counter = list(parked(8, 112)), Counter(zones=[SQUARE]), Counter(zones=[SQUARE])
    assert [e.event for frame in frames[:20] for e in killed.update(frame)] == ["enter"]
    counter.resume(killed.visits(), frames[25])
    assert [e for frame in frames[25:] for e in counter.update(frame)] == []
    assert counter.inside("zone 1") == 1
    assert [(e.event, e.seconds) for e in counter.finish()] == [("exit", pytest.approx(8 + 59 / 25))]
