"""`--counts`, from saved results."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.media.clips import make_frame
from tubelet.analytics.intervals import CountTable
from tubelet.cli.main import main
from tubelet.media.writers import json_line

ZONE, LINE = "--zone till=50,0,96,0,96,64,50,64", "--line door=50,0,50,64"
OUTSIDE, INSIDE = [10, 20, 30, 50], [60, 20, 80, 50]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames_of(*stays, length=25, label="person"):
    """A frame a second. Each object is inside from its first second to just before its second."""
    return [
        make_frame(t, [INSIDE if a <= t < b else OUTSIDE for a, b in stays], time=t, label=label)
        for t in range(length)
    ]


def counts(frames, options, *columns):
    Path("a.jsonl").write_text("".join(map(json_line, frames)))
    assert main(f"replay a.jsonl --counts c.csv {options}".split()) == 0
    return [" ".join(row[name] for name in columns) for row in csv.DictReader(Path("c.csv").open())]


def test_crossings_by_interval_and_direction_with_zeros():
    frames = frames_of((2, 10), (3, 99), label="=car")
    assert counts(frames, f"{LINE} --interval 10", "start", "end", "direction", "label", "count") == [
        "0.0 10.0 left '=car 0",
        "0.0 10.0 right '=car 2",
        "10.0 20.0 left '=car 1",
        "10.0 20.0 right '=car 0",
        "20.0 25.0 left '=car 0",
        "20.0 25.0 right '=car 0",
    ]


def test_occupancy_and_dwell_and_visits_that_are_cut_off():
    frames = frames_of((0, 2), (2, 6), (4, 16), (18, 99))
    columns = "count", "mean_occupancy", "max_occupancy", "mean_dwell", "cut_off"
    assert counts(frames, f"{ZONE} --interval 10", *columns) == ["3 1.2 2 8.0 1", "1 0.8 1  1", "0 1.0 1  0"]


def test_intervals_follow_the_clock_also_in_a_part():
    options = f"{ZONE} --interval 0:15 --start 3 --start-time 2027-01-04T07:59:50+05:45"
    assert counts(frames_of((12, 14)), options, "start", "start_wall_time", "end_wall_time", "count") == [
        "3.0 2027-01-04T07:59:53.000+05:45 2027-01-04T08:00:00.000+05:45 0",
        "10.0 2027-01-04T08:00:00.000+05:45 2027-01-04T08:00:15.000+05:45 1",
    ]


def test_a_cameras_gap_is_not_time_in_which_nothing_came():
    frames = [replace(frame, wall_time=frame.time) for frame in frames_of((0, 99), length=11)]
    frames[-1] = replace(frames[-1], ended_ids=np.array([1]))
    frames.append(replace(make_frame(11, time=410), wall_time=410, gap=400))
    columns = "seconds_seen", "mean_occupancy"
    assert counts(frames, f"{ZONE} --interval 200", *columns) == ["10.0 1.0", "0.0 0.0", "1.0 0.0"]


def test_the_default_interval_is_round_and_a_shape_that_nothing_met_has_rows():
    assert counts(frames_of(length=100), ZONE, "start", "label", "count") == [
        f"{start}.0  0" for start in range(0, 100, 5)
    ]
    assert main(f"replay a.jsonl {ZONE} --counts c.jsonl --end 1".split()) == 0
    assert json.loads(Path("c.jsonl").read_text())["mean_dwell"] is None


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8))), st.integers(1, 30))
def test_occupancy_is_that_of_counting_each_second(visits, interval):
    table = CountTable()
    for frame in frames_of(length=30):
        table.update(frame)
    for start, length in visits:
        table.add_visit("till", "person", start, start + length)
    series = table.series("till", "enter", ["person"], table.edges(interval))
    inside = [sum(start <= t < start + length for start, length in visits) for t in range(30)]
    parts = [inside[t : t + interval] for t in range(0, 30, interval)]
    assert series["max_occupancy"] == [max(part) for part in parts]
    assert series["mean_occupancy"] == pytest.approx([np.mean(part) for part in parts], abs=0.0051)
    assert sum(series["count"]) == len(visits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--counts c.csv", "nothing to count"),
        (f"{LINE} --interval 5", "add --counts"),
        (f"{LINE} --counts c.xlsx", "end the name with .csv, .jsonl"),
        (f"{LINE} --counts c.csv --interval 1", "over 1,000,000 intervals"),
    ],
)
def test_refusals(capsys, options, message):
    Path("a.jsonl").write_text(json_line(make_frame(0)) + json_line(make_frame(1, time=1e9)))
    assert main(f"replay a.jsonl {options}".split()) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["a.jsonl"]
