"""The size at which the detector sees a decoded frame's region."""

import pytest

from tests.media.clips import read, scene, write_video
from tubelet import Engine
from tubelet.engine.planes import frame_inputs


@pytest.mark.parametrize(
    ("frame", "corners", "size", "shape"),
    [
        ((1920, 1080), (100, 100, 700, 500), None, (400, 600)),
        ((1920, 1080), (0, 0, 1920, 1080), None, (750, 1333)),
        ((1920, 1080), (0, 0, 100, 20), None, (32, 100)),
        ((640, 400), (0, 0, 300, 200), None, (400, 600)),  # twice the size, as the whole frame
        ((1920, 1080), (100, 100, 700, 500), 900, (600, 900)),
    ],
)
def test_detr_is_given_a_region_no_more_enlarged_than_its_frame(tmp_path, frame, corners, size, shape):
    (picture,) = read(write_video(tmp_path / "a.mp4", [scene(0, *frame)]))
    manifest = Engine(backend="cpu", detector_size=size).bundle.manifest
    _, tensors = frame_inputs(manifest, "detect", picture.pixels.region(*corners), "rgb")
    assert tensors["detector_pixels"].shape[2:] == shape
