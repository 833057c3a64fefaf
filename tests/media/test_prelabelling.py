import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.media.clips import distance, make_frame, scene, write_video
from tubelet.errors import TubeletError
from tubelet.media.outputs import Outputs
from tubelet.media.reader import open_source

CORNERS = "xtl", "ytl", "xbr", "ybr"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return open_source(write_video(tmp_path_factory.mktemp("source") / "in.mp4", [scene()]))


def write(source, frames, *paths, **options):
    with Outputs(paths, source, **options) as outputs:
        for frame in frames:
            outputs.write(frame)


def passing_behind():
    """Two objects. The detector, which runs on even frames, misses the second from frame 10 to 18."""
    for index in range(30):
        frame = make_frame(index, [[10, 20, 40, 60], [index, 0, index + 20, 30]])
        detected = frame.detected & [True, not 10 <= index < 20]
        yield replace(frame, detected=detected, labels=np.array(["no: #1", "Tür"]))


def test_a_yolo_data_set_loads_and_leaves_hidden_objects_out(tmp_path, source):
    write(source, passing_behind(), yolo=tmp_path / "set", sample_rate=2)
    data = supervision.DetectionDataset.from_yolo(
        *(str(tmp_path / "set" / n) for n in ("images", "labels", "data.yaml"))
    )
    found = {Path(path).name: objects for path, _, objects in data}
    assert data.classes == ["no: #1", "Tür"]
    assert {name: objects.class_id.tolist() for name, objects in found.items()} == {
        "in_000001.jpg": [0, 1],
        "in_000014.jpg": [0],
        "in_000026.jpg": [0, 1],
    }
    np.testing.assert_allclose(found["in_000026.jpg"].xyxy, [[10, 20, 40, 60], [25, 0, 45, 30]], atol=0.01)
    with pytest.raises(TubeletError, match="is not empty"):
        write(source, passing_behind(), yolo=tmp_path / "set")


@pytest.mark.parametrize(("rate", "count"), [(None, 30), (5, 6)])
def test_the_pictures_are_those_that_the_coco_file_names(tmp_path, source, rate, count):
    write(source, passing_behind(), tmp_path / "a.json", pictures=tmp_path / "images", sample_rate=rate)
    images = json.loads((tmp_path / "a.json").read_text())["images"]
    assert [image["file_name"] for image in images] == sorted(path.name for path in tmp_path.glob("images/*"))
    assert len(images) == count
    with Image.open(tmp_path / "images" / images[-1]["file_name"]) as last:
        assert distance(np.asarray(last), scene(images[-1]["frame_id"])) <= 3


def keyframes(path):
    tracks = ElementTree.parse(path).iter("track")
    return [[box for box in track if box.get("keyframe") == "1"] for track in tracks]


def test_cvat_has_keyframes_only_where_needed_and_marks_the_hidden(tmp_path, source):
    write(source, passing_behind(), tmp_path / "a.xml")
    still, moving = (
        [(int(b.get("frame")), b.get("occluded")) for b in t] for t in keyframes(tmp_path / "a.xml")
    )
    assert still == [(0, "0"), (29, "0")]
    assert moving == [(0, "0"), (10, "1"), (20, "0"), (29, "0")]


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=40))
def test_cvats_interpolation_stays_within_a_pixel(tmp_path_factory, source, steps):
    lefts, path = np.cumsum(steps), tmp_path_factory.getbasetemp() / "walk.xml"
    write(source, [make_frame(index, [[x, 0, x + 20, 30]]) for index, x in enumerate(lefts)], path)
    (keys,) = keyframes(path)
    shown = np.interp(
        range(len(lefts)), *([float(box.get(name)) for box in keys] for name in ("frame", "xtl"))
    )
    assert abs(shown - lefts).max() <= 1.01


def test_cvat_gets_coded_pixels(tmp_path):
    def stretch(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    source = open_source(write_video(tmp_path / "in.mp4", [scene()], setup=stretch))
    write(source, [make_frame(0, [[20, 20, 180, 60]])], tmp_path / "a.xml")
    ((box,),) = keyframes(tmp_path / "a.xml")
    assert [float(box.get(name)) for name in CORNERS] == [10, 20, 90, 60]
    assert ElementTree.parse(tmp_path / "a.xml").findtext(".//width") == "96"
