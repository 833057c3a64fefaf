"""From a decoder's planes straight to a network's input: FFmpeg's scaler stands in for a resize stage."""

from typing import Any

import numpy as np

from tubelet.bundles.manifest import Manifest
from tubelet.bundles.sizing import fitted_size
from tubelet.engine.work import Tensors
from tubelet.frame import DecodedImage, as_array


def frame_inputs(manifest: Manifest, program: str, image: Any, format: str) -> tuple[str, Tensors]:
    """The form of `program` that suits the image, and the tensors that it reads the frame from."""
    if not (isinstance(image, DecodedImage) and f"{program}.pixels" in manifest.programs):
        return f"{program}.{format}", {"image": as_array(image)}
    resize = manifest.programs[f"{program}.rgb"].steps[0]
    kernel = manifest.stages[resize.stage].kernel
    assert kernel is not None
    return f"{program}.pixels", dict(zip(resize.outputs, _resized(image, kernel.settings), strict=True))


def _resized(image: DecodedImage, settings: dict[str, Any]) -> tuple[np.ndarray, ...]:
    size = settings["size"] or fitted_size(*image.shape[:2], settings["short"], settings["long"])
    pixels = np.empty((1, 3, *size), np.float32)
    planes = image.scaled(size[0], size[1], antialias=True)
    for target, plane, mean, std in zip(pixels[0], planes, settings["mean"], settings["std"], strict=True):
        np.multiply(plane, np.float32(1 / (255 * std)), target)
        target -= np.float32(mean / std)
    return (pixels,)
