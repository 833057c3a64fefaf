"""The sizes of frames before and after resizing, for the PyTorch stage and its CUDA kernel alike."""

from collections.abc import Sequence

from tubelet.bundles.program import PixelFormat


def frame_size(shape: Sequence[int], format: PixelFormat) -> tuple[int, int]:
    """The picture's height and width, given the shape of one frame's array."""
    return (shape[0] // 3 * 2 if format == "nv12" else shape[0]), shape[1]


def fitted_size(height: int, width: int, short: int | None, long: int | None) -> tuple[int, int]:
    """The largest size of the same aspect within `short` and `long`. Integers only, so all hosts agree."""
    limits = [(short, min(height, width)), (long, max(height, width))]

    def fit(side: int) -> int:
        sides = [(side * limit + now // 2) // now for limit, now in limits if limit is not None]
        return max(min(sides[0], sides[-1]), 1)

    return fit(height), fit(width)
