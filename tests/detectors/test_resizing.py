"""The ONNX graph and FFmpeg's scaler, held to the PyTorch stage."""

import av
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from tests.kernels import cases
from tubelet.bundles.sizing import Canvas
from tubelet.detectors.resize_graph import resize_graph
from tubelet.engine.planes import _resized
from tubelet.media.display import Display
from tubelet.models.resize import Resize

BYTES = {"mean": [0.0] * 3, "std": [1 / 255] * 3}


@pytest.mark.parametrize("format", ["rgb", "bgr", "grey", "nv12"])
@pytest.mark.parametrize("sizes", cases.CANVASES)
def test_the_graph_is_within_a_rounding_of_the_module(format, sizes):
    module = Resize(format, **sizes, **cases.NORMALISATION)
    session = onnxruntime.InferenceSession(resize_graph(module.canvas, format).SerializeToString())
    level = max(module.canvas.gain) * (4 if format == "nv12" else 1.5)
    for shape in [(2, 108, 192), (1, 10, 6), (1, 2, 2)]:
        frames = cases.frames_of(format, *shape)
        found = [torch.from_numpy(each) for each in session.run(None, {"image": frames.numpy()})]
        torch.testing.assert_close(found, list(module(frames)), atol=level, rtol=0)


@pytest.mark.parametrize("sizes", cases.CANVASES)
def test_planes_give_what_the_module_gives(sizes):
    module, image = (
        Resize("rgb", **sizes, **cases.NORMALISATION),
        np.full((108, 192, 3), (200, 30, 60), np.uint8),
    )
    frame = av.VideoFrame.from_ndarray(image, "rgb24")
    expected = module(torch.from_numpy(image)[None])
    found = _resized(Display(frame, None).show(frame), module.canvas)[: len(expected)]
    torch.testing.assert_close(tuple(map(torch.from_numpy, found)), expected, atol=0.05, rtol=0)


def test_antialiasing_is_pillows():
    frame = cases.frames_of("rgb", 1, 108, 192)
    (pixels,) = Resize("rgb", size=(20, 50), antialias=True, **BYTES)(frame)
    expected = Image.fromarray(frame[0].numpy()).resize((50, 20), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(pixels[0].permute(1, 2, 0), expected, atol=1.1)


@pytest.mark.parametrize(
    ("settings", "frame", "size", "corners"),
    [
        ({"size": (384, 640), "place": "centre"}, (1080, 1920), (384, 640), (0, 12, 640, 372)),
        ({"size": (384, 640), "place": "centre"}, (480, 640), (384, 640), (64, 0, 576, 384)),
        ({"size": (416, 416), "place": "corner"}, (1080, 1920), (416, 416), (0, 0, 416, 234)),
        ({"long": 640, "place": "centre", "step": 32}, (1920, 1080), (640, 384), (12, 0, 372, 640)),
        ({"short": 800, "long": 1333, "enlarge": False}, (300, 200), (300, 200), (0, 0, 200, 300)),
    ],
)
def test_placements(settings, frame, size, corners):
    placement = Canvas(**settings, **BYTES).placement(*frame)
    assert (placement.canvas, placement.corners) == (size, corners)
