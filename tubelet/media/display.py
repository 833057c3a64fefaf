"""Turns decoded frames into the picture that a player shows."""

from typing import SupportsFloat

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

# By the signs of the display matrix's upper left 2x2, row by row.
TURNS = {
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


class Display:
    """Upright RGB with square pixels, at the size and orientation of a video's first frame."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: SupportsFloat | None) -> None:
        self.coded_size = first.width, first.height
        self.size = max(1, round(first.width * float(pixel_aspect or 1))), first.height  # before turning
        self._turn = _turn(first)
        self._reformatter = VideoReformatter()

    def show(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        """(H, W, 3). The colour matrix and range are the frame's own."""
        hdr10 = frame.color_trc == ColorTrc.SMPTE2084  # grey and flat unless converted; HLG is not
        rgb = self._reformatter.reformat(
            frame,
            *self.size,
            format="rgb24",
            dst_color_trc=ColorTrc.BT709 if hdr10 else None,
            dst_color_primaries=ColorPrimaries.BT709 if hdr10 else None,
            threads=1,
        )
        image = np.ascontiguousarray(rgb.to_ndarray(), np.uint8)
        if self._turn is not None:
            return np.array(Image.fromarray(image).transpose(self._turn))
        return image.copy() if rgb is frame else image  # the decoder may still need its own frame


def _turn(frame: av.VideoFrame) -> Image.Transpose | None:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return None
    matrix = np.frombuffer(bytes(side_data), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.sign(np.where(abs(matrix) > abs(matrix).max() / 2, matrix, 0)).astype(int).tolist()
    return TURNS.get((a, b, c, d))
