"""The sizes of frames before and after resizing, for every form of a resize stage alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, Literal, NamedTuple

from tubelet.bundles.program import PixelFormat

Choice = Callable[[Any, Any], Any]

# BT.601 with limited range, which is what OpenCV and FFmpeg assume of NV12. The columns are for U and V.
LUMA_GAIN, YUV_TO_RGB = 1.164383, ((0.0, 1.596027), (-0.391762, -0.812968), (2.017232, 0.0))


class Placement(NamedTuple):
    """In pixels of a network's input."""

    canvas: tuple[int, int]  # the input's height and width
    picture: tuple[int, int]  # and those of the picture in it
    top: int
    left: int

    @property
    def corners(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.picture[1], self.top + self.picture[0]


@dataclass(frozen=True, kw_only=True)
class Canvas:
    """What a network's pixels must look like: a resize stage's settings. Colours are from 0 to 1."""

    size: tuple[int, ...] | None = None  # height and width
    short: int | None = None  # or the most for each side, keeping the aspect; a letterbox may have both
    long: int | None = None
    mean: tuple[float, ...]  # of red, green and blue
    std: tuple[float, ...]
    # Letterboxing: the picture keeps its aspect, and lies there on `fill`. Without it, it is the whole input.
    place: Literal["centre", "corner"] | None = None
    fill: tuple[float, ...] = (114 / 255,) * 3
    step: int = 1  # with no `size`, a letterbox's sides are multiples of this,
    least: int = 1  # no side is under this,
    enlarge: bool = True  # and False leaves a picture that is within `short` and `long` as it is
    bgr: bool = False  # the network takes blue first
    antialias: bool | None = None  # None if either will do

    def __post_init__(self) -> None:
        limited = self.short is not None or self.long is not None
        if bool(self.size) == limited and not (limited and self.place):
            raise ValueError("Resize takes either size, or short and long")
        for name, value in vars(self).items():
            if isinstance(value, list):  # from JSON
                object.__setattr__(self, name, tuple(value))

    @staticmethod
    def of(settings: dict[str, Any]) -> "Canvas":
        """settings: a resize kernel's."""
        return Canvas(**{name: value for name, value in settings.items() if name != "format"})

    def settings(self, format: PixelFormat) -> dict[str, Any]:
        """A resize kernel's, as JSON gives them."""
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        values = {name: getattr(self, name) for name in ("size", "short", "long", *changed)}
        return {"format": format} | {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}

    @property
    def gain(self) -> tuple[float, ...]:
        """For red, green and blue: an input's value is a byte times `gain`, plus `bias`."""
        return tuple(1 / (255 * std) for std in self.std)

    @property
    def bias(self) -> tuple[float, ...]:
        return tuple(-mean / std for mean, std in zip(self.mean, self.std, strict=True))

    @property
    def padding(self) -> tuple[float, ...]:
        """The input's values outside the picture."""
        colours = zip(self.fill, self.mean, self.std, strict=True)
        return tuple((fill - mean) / std for fill, mean, std in colours)

    def placement(self, height: Any, width: Any, low: Choice = min, high: Choice = max) -> Placement:
        """Of a frame of that size. low, high: for sides that are a graph's values, not numbers."""
        if self.size and not self.place:
            return Placement((self.size[0], self.size[1]), (self.size[0], self.size[1]), 0, 0)
        sides = height, width
        limits = [(self.short, low(*sides)), (self.long, high(*sides))]
        picture = _fitted(sides, [*limits, *zip(self.size or (), sides, strict=False)], low, high)
        if self.size:
            rows, columns = self.size
        else:
            if not self.enlarge:
                picture = low(picture[0], height), low(picture[1], width)
            rows, columns = (
                (high(side, self.least) + (self.step - 1)) // self.step * self.step for side in picture
            )
        if not self.place:
            return Placement((rows, columns), (rows, columns), 0, 0)
        if self.place == "corner":
            return Placement((rows, columns), picture, 0, 0)
        return Placement((rows, columns), picture, (rows - picture[0]) // 2, (columns - picture[1]) // 2)


def frame_size(shape: Sequence[Any], format: PixelFormat) -> tuple[int, int]:
    """The picture's height and width, given the shape of one frame's array."""
    return (shape[0] // 3 * 2 if format == "nv12" else shape[0]), shape[1]


def fitted_size(height: int, width: int, short: int | None, long: int | None) -> tuple[int, int]:
    """The largest size of the same aspect within `short` and `long`."""
    return _fitted((height, width), [(short, min(height, width)), (long, max(height, width))], min, max)


def _fitted(size: tuple[Any, Any], limits: list[Any], low: Choice, high: Choice) -> tuple[int, int]:
    """limits: pairs of the most that a side may be, and what it is. Integers only, so all hosts agree."""

    def fit(side: Any) -> Any:
        sides = [(side * limit + now // 2) // now for limit, now in limits if limit is not None]
        return high(reduce(low, sides), 1)

    return fit(size[0]), fit(size[1])
