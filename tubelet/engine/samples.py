"""Inputs on which to check a stage: a real picture, or seeded tensors that could be a tracker's."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.program import TensorSpec

CLIP = Path(__file__).with_name("sample.mp4")
GRAIN = 4096  # on this grid a sum is exact in any order, as sums of real counts and flags are
COLUMNS = 16
LARGEST = 192  # a longer axis would only make the checks slow

Draw = Callable[[int, list[int]], NDArray[np.int64]]  # whole numbers below the first argument, in that shape


def sample_picture() -> NDArray[np.uint8]:
    """(H, W, 3) RGB: a person, a cat, a cup and a spoon."""
    from tubelet.media.reader import open_source

    with closing(open_source(CLIP).pictures()) as pictures:
        return next(pictures).image


def sample_tensor(spec: TensorSpec, sizes: Mapping[str, int], draw: Draw) -> NDArray[Any]:
    shape = [sizes[size] if isinstance(size, str) else size for size in spec.shape]
    if spec.dtype == "uint8":
        return draw(256, shape).astype(np.uint8)
    if spec.dtype == "int64":  # small enough to be a valid level, life stage or index
        return draw(min([4, *shape[1:2]]), shape)
    values = draw(GRAIN, shape).astype(np.float32) / GRAIN
    if shape[-1] == 4 and any(word in spec.name for word in ("box", "anchor")):
        return np.concatenate([values[..., :2], values[..., :2] + values[..., 2:] + 0.1], -1) * 100
    if shape[-1] <= COLUMNS:  # a table may hold counts, flags and life stages
        whole = draw(8, shape).astype(np.float32)
        return np.where(whole < 4, whole, values)
    return values
