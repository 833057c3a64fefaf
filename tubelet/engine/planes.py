"""From a decoder's planes straight to a network's input: FFmpeg's scaler stands in for a resize stage."""

from dataclasses import replace
from typing import Any

import numpy as np

from tubelet.bundles.manifest import Manifest
from tubelet.bundles.sizing import Canvas
from tubelet.engine.work import Tensors
from tubelet.frame import DecodedImage, as_array


def frame_inputs(manifest: Manifest, program: str, image: Any, format: str) -> tuple[str, Tensors]:
    """The form of `program` that suits the image, and the tensors that it reads the frame from."""
    if not (isinstance(image, DecodedImage) and f"{program}.pixels" in manifest.programs):
        return f"{program}.{format}", {"image": as_array(image)}
    resize = manifest.programs[f"{program}.rgb"].steps[0]
    kernel = manifest.stages[resize.stage].kernel
    assert kernel is not None
    canvas = Canvas.of(kernel.settings)
    published = not manifest.detector_model and canvas.long == manifest.detector.preprocessing.long_side
    if program == "detect" and published and image.part_of:
        canvas = _for_region(
            canvas, image.part_of, max(image.shape[:2]), manifest.axes["detector_width"].least
        )
    return f"{program}.pixels", dict(zip(resize.outputs, _resized(image, canvas), strict=False))


def _for_region(canvas: Canvas, frame: tuple[int, int], long_side: int, least: int) -> Canvas:
    """DETR's rule would blow a region up to a frame's size. It is enlarged only as its frame would be."""
    assert canvas.long
    zoom = max(max(canvas.placement(*frame).picture) / max(frame), 1)
    return replace(canvas, long=min(canvas.long, round(long_side * zoom)), least=least)


def _resized(image: DecodedImage, canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, and the picture's corners in them."""
    placement = canvas.placement(*image.shape[:2])
    left, top, right, bottom = placement.corners
    pixels = np.empty((1, 3, *placement.canvas), np.float32)
    planes = image.scaled(*placement.picture, antialias=canvas.antialias is not False)
    channels = pixels[0, ::-1] if canvas.bgr else pixels[0]
    for channel, plane, gain, bias, padding in zip(
        channels, planes, canvas.gain, canvas.bias, canvas.padding, strict=True
    ):
        picture = channel[top:bottom, left:right]
        np.multiply(plane, np.float32(gain), picture)
        if bias:
            picture += np.float32(bias)
        channel[:top] = channel[bottom:] = channel[:, :left] = channel[:, right:] = padding
    return pixels, np.array([placement.corners], np.float32)
