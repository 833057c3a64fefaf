"""A user's detector, exported into a bundle, runs in C++ with its labels, groups and scores."""

import numpy as np
import pytest

import tubelet
from tests.cpp.parity import assert_same, track
from tests.cpp.recording import NOTHING, Picture
from tests.detectors.models import LAYOUTS, picture, write_model
from tubelet.cli.main import main

NAMES = ("crab", "eel", "fish")  # the models find a fish
BOXES = [[50 + index, 40, 130 + index, 140] for index in range(8)]
PICTURES = [Picture(picture(box), "rgb", NOTHING) for box in BOXES]


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))
    (tmp_path / "names.txt").write_text("\n".join(NAMES))

    def bundle_with(layout, *more):
        model = ["--detector", write_model(tmp_path / "a.onnx", layout), "--labels", tmp_path / "names.txt"]
        model += ["--layout", LAYOUTS[layout]] if LAYOUTS[layout] else []
        assert main(["export", *map(str, [tmp_path / "out", *model, *more])]) == 0
        return tubelet.Engine(tmp_path / "out", backend="cpu", threads=1)

    return bundle_with


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(export, replay, layout):
    engine = export(layout)
    ours = replay(PICTURES, bundle=engine.bundle.folder, detector=1, every=3, classes="fish")
    assert_same(ours, track(engine.stream(every=3, classes=["fish"]), PICTURES, detector=True))
    (last,) = ours[6]["objects"]
    assert last[:2] == [1, NAMES.index("fish")]
    np.testing.assert_allclose(last[3:7], BOXES[6], atol=5)


def test_groups_a_region_and_the_detectors_own_scores(export, replay):
    engine = export("yolo", "--group", "seafood=crab,fish")
    options = {"mode": "clip", "every": 3, "classes": ["seafood"], "roi": [21, 11, 300, 171]}
    pythons = track(engine.stream(**options), PICTURES, detector=True)
    assert [frame.labels.tolist() for frame in pythons] == [["seafood"]] * len(PICTURES)
    settings = {"bundle": engine.bundle.folder, "detector": 1, **options}
    assert_same(replay(PICTURES, **settings), pythons)
    assert not any(frame["objects"] for frame in replay(PICTURES, min_score=0.8, **settings))
