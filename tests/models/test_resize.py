import numpy as np
import pytest
import torch

from tests.kernels import cases
from tubelet.bundles.sizing import fitted_size
from tubelet.models.resize import Resize

BYTES = {"mean": [0.0] * 3, "std": [1 / 255] * 3}


@pytest.mark.parametrize("format", ["rgb", "bgr", "grey", "nv12"])
def test_it_agrees_with_opencv(format):
    cv2 = pytest.importorskip("cv2")
    frame = cases.frames_of(format, 1, 40, 60)[0].numpy()
    if (
        format == "nv12"
    ):  # one colour, in range: OpenCV does not interpolate chroma, and clips before resizing
        frame[:40], frame[40:, ::2], frame[40:, 1::2] = frame[:40] // 2 + 64, 110, 150
    codes = {"bgr": cv2.COLOR_BGR2RGB, "grey": cv2.COLOR_GRAY2RGB, "nv12": cv2.COLOR_YUV2RGB_NV12}
    expected = cv2.resize(cv2.cvtColor(frame, codes[format]) if format in codes else frame, (70, 17))
    (pixels,) = Resize(format, size=(17, 70), **BYTES)(torch.from_numpy(frame)[None])
    np.testing.assert_allclose(pixels[0].permute(1, 2, 0), expected, atol=1.5)


def test_each_channel_has_its_own_mean_and_deviation():
    module = Resize("bgr", size=(1, 1), mean=[0.5, 0.2, 0.0], std=[0.25, 0.1, 0.5])
    (pixels,) = module(torch.tensor([51, 0, 255], dtype=torch.uint8).reshape(1, 1, 1, 3))
    assert pixels.flatten().tolist() == pytest.approx([2, -2, 0.4])


@pytest.mark.parametrize(
    ("frame", "fitted"),
    [
        ((576, 768), (800, 1067)),
        ((1080, 1920), (750, 1333)),
        ((1920, 1080), (1333, 750)),
        ((1, 8000), (1, 1333)),
    ],
)
def test_a_fitted_frame_keeps_its_aspect(frame, fitted):
    assert fitted_size(*frame, 800, 1333) == fitted


@pytest.mark.parametrize("sizes", [{}, {"size": (4, 4), "short": 4}])
def test_it_takes_one_way_of_sizing(sizes):
    with pytest.raises(ValueError, match="either size, or short and long"):
        Resize("rgb", **sizes, **BYTES)
