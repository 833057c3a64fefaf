"""What the first release made still works: its bundles, and programs built with its header."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tubelet
from tests.bundles.format1 import cases
from tests.cpp.building import build_c, run
from tests.cpp.parity import track
from tests.cpp.recording import Picture

RELEASED = Path(__file__).with_name("released")  # its tubelet.h is commit 62bcf93's, and never changes


def pictures(count):
    return [Picture(image, "rgb", detections) for image, detections in cases.clip(count)]


@pytest.mark.parametrize("case", cases.CASES)
def test_its_results_are_the_recorded_ones(replay, case):
    count, options = cases.CASES[case]
    cases.assert_as_recorded(replay(pictures(count), bundle=cases.BUNDLE, rate=cases.RATE, **options), case)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"effort": 2}, "status -1: effort: this bundle's graphs do not have it"),
        ({"ignore": [0, 0, 9, 0, 9, 9], "corners": 3}, "status -1: ignore: this bundle's graphs do not"),
        ({"detector": 1}, "status -3: the bundle has no detector"),
    ],
)
def test_what_the_bundle_lacks_is_refused(replay, settings, words):
    with pytest.raises(RuntimeError, match=words):
        replay(pictures(1), bundle=cases.BUNDLE, **settings)


@pytest.mark.parametrize("value", [{}, [], 7])
@pytest.mark.parametrize("entry", ["detector", "axes"])
def test_a_manifest_that_lacks_entries_is_damaged(replay, tmp_path, entry, value):
    manifest = shutil.copytree(cases.BUNDLE, tmp_path / "copy") / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), entry: value}))
    with pytest.raises(RuntimeError, match=r"status -3: .*it lacks entries of format 1"):
        replay(pictures(1), bundle=manifest.parent)


def test_a_program_built_with_the_released_header(sanitized, bundle, engine, tmp_path):
    rows = np.loadtxt(run(build_c(RELEASED / "square.c", RELEASED, tmp_path), bundle).splitlines())
    squares = []
    for index in range(20):
        image = np.full((120, 160), 40, np.uint8)
        image[30:70, 10 + index : 50 + index] = 220
        box = np.float32([[10 + index, 30, 50 + index, 70]])
        squares.append(Picture(image, "grey", tubelet.Detections(box, np.float32([0.99]), np.array([0]))))
    frames = track(engine.stream(mode="clip", budget=0.125, detector=False), squares)
    assert rows[:, :3].tolist() == [[frame.index, frame.keyframe, 1] for frame in frames]
    np.testing.assert_allclose(rows[:, 3:], np.concatenate([frame.boxes for frame in frames]), atol=0.5)
