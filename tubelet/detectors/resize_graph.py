"""A detector's resize stage as an ONNX graph. `tubelet.models.resize.Resize` is its reference."""

from functools import partial
from typing import Any

import numpy as np
import onnx

from tubelet.bundles.program import PixelFormat
from tubelet.bundles.sizing import LUMA_GAIN, YUV_TO_RGB, Canvas, frame_size
from tubelet.detectors.graph import Graph, Value
from tubelet.detectors.wiring import PIXELS, PLACEMENT, image_spec


def resize_graph(canvas: Canvas, format: PixelFormat) -> onnx.ModelProto:
    """It resizes bytes, as OpenCV and Pillow do, which takes a fraction of the time that floats would."""
    graph = Graph()
    image = graph.input(image_spec(format))
    batch, (height, width) = image.size(0), frame_size([image.size(1), image.size(2)], format)
    placement = canvas.placement(height, width, partial(graph.op, "Min"), partial(graph.op, "Max"))

    def resized(planes: Value, channels: int) -> Value:
        """From uint8 (B, H, W, C) to float32 (B, C, h, w)."""
        sizes = graph.join(batch, *placement.picture, channels)
        smooth = {"antialias": 1, "exclude_outside": 1} if canvas.antialias else {}
        small = planes("Resize", None, None, sizes, mode="linear", **smooth)
        return small("Transpose", perm=[0, 3, 1, 2]).float()

    if format == "nv12":
        luma = resized(image("Slice", [0], height, [1])("Unsqueeze", [3]), 1)
        chroma = image("Slice", height, image.size(1), [1])
        chroma = resized(chroma("Reshape", graph.join(batch, height // 2, width // 2, 2)), 2) - 128.0
        colours = (luma - 16.0) * LUMA_GAIN + chroma("Conv", np.reshape(YUV_TO_RGB, (3, 2, 1, 1)))
        colours = colours("Clip", 0.0, 255.0)
    else:
        colours = resized(image("Unsqueeze", [3]), 1) if format == "grey" else resized(image, 3)
    if format != "grey" and (format == "bgr") != canvas.bgr:
        colours = colours("Gather", [2, 1, 0], axis=1)

    def by_channel(values: Any) -> np.ndarray:
        return np.reshape(values[::-1] if canvas.bgr else values, (3, 1, 1)).astype(np.float32)

    pixels = colours * by_channel(canvas.gain)
    if not canvas.place:
        return graph.model({PIXELS: pixels + by_channel(canvas.bias)})
    left, top, right, bottom = placement.corners
    pads = graph.join(0, 0, top, left, 0, 0, placement.canvas[0] - bottom, placement.canvas[1] - right)
    padding = by_channel(canvas.padding)
    pixels = (pixels + (by_channel(canvas.bias) - padding))("Pad", pads) + padding
    corners = graph.join(left, top, right, bottom).float()("Expand", graph.join(batch, 4))
    return graph.model({PIXELS: pixels, PLACEMENT: corners})
