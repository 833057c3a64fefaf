"""Checks a stream's options, and puts them in the form that the graphs read."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tubelet.bundles.manifest import Manifest, Policy
from tubelet.bundles.program import LONGEST_GAP, MOST_CORNERS, MOST_POLYGONS
from tubelet.engine.inputs import check_boxes
from tubelet.errors import TubeletError
from tubelet.frame import Detections

Mode = Literal["clip", "live"]

NEVER = 1e30
RANGES = {
    "budget": (0.02, 1, "a share of the frames"),
    "effort": (0.25, 4, "a number"),
    "min_score": (0, 1, "a number"),
    "max_age": (0, 3600, "seconds"),
    "min_length": (0, 3600, "seconds"),
}


@dataclass(frozen=True)
class StreamOptions:
    numbers: dict[str, float]  # the options that were given, by their names in the manifest
    wanted: tuple[bool, ...]  # for each class
    detector: bool
    roi: tuple[int, ...] | None = None  # corners of the part of each frame that is tracked
    ignore: NDArray[np.float32] = field(default_factory=lambda: np.zeros((1, 3, 2), np.float32))
    images: bool = True
    anchors: Detections | None = None  # the boxes to follow

    def following(self, boxes: NDArray[np.float32]) -> "StreamOptions":
        anchors = Detections(boxes, np.ones(len(boxes), np.float32), np.zeros(len(boxes), np.int64))
        return replace(self, numbers={**self.numbers, "every": NEVER, "following": 1}, anchors=anchors)

    def min_score(self, policy: Policy) -> float:
        return self.numbers.get("min_score", policy.start_score)

    def columns(self, manifest: Manifest, policy: Policy) -> NDArray[np.float32]:
        """The tensor "options", for detections that come under `policy`."""
        values = {**asdict(policy), **self.numbers, "min_score": self.min_score(policy)}
        return np.array([[values.get(each.name, each.default) for each in manifest.options]], np.float32)

    def class_tensors(self, manifest: Manifest) -> dict[str, NDArray[Any]]:
        """`class_table` holds what each class is reported as, its group, and whether that group is wanted."""
        own, wanted = np.arange(len(manifest.labels)), np.array(self.wanted)
        reported, groups = np.array(manifest.reported or own), np.array(manifest.groups or own)
        table = np.stack([reported, groups, np.isin(groups, groups[wanted])], 1)
        return {"wanted": wanted[None].astype(np.float32), "class_table": table[None].astype(np.int64)}


def stream_options(
    manifest: Manifest,
    mode: str = "live",
    *,
    every: int | str = "auto",
    classes: Sequence[str] | None = None,
    detector: bool = True,
    roi: ArrayLike | None = None,
    ignore: Sequence[ArrayLike] | None = None,
    images: bool = True,
    **numbers: float | None,
) -> StreamOptions:
    """numbers: those of `RANGES`; None leaves the bundle's default."""
    if mode not in get_args(Mode):
        raise TubeletError(f"mode {mode!r}: unknown; choose clip or live")
    if f"{mode}.rgb" not in manifest.programs:
        raise TubeletError(
            f"the {manifest.preset} preset looks ahead, so it cannot run live; track in clip mode"
        )
    longest = min(LONGEST_GAP, manifest.axes["frames"].most - 1)
    if every != "auto" and not (isinstance(every, Integral) and 1 <= int(every) <= longest):
        raise TubeletError(f"every {every!r}: choose auto or a whole number from 1 to {longest}")
    given = {name: _number(manifest, name, value) for name, value in numbers.items() if value is not None}
    given["every"] = 0 if every == "auto" else int(every)
    region = None if roi is None else tuple(round(side) for side in check_boxes(roi)[0].tolist())
    options = StreamOptions(given, _wanted(manifest, classes), detector, region, images=images)
    if ignore is None or not len(ignore):
        return options
    if "ignore" not in manifest.programs["select"].inputs:
        raise _unsupported("ignore")
    return replace(options, ignore=_polygons(ignore))


def _number(manifest: Manifest, name: str, value: Any) -> float:
    least, most, kind = RANGES[name]
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise TubeletError(f"{name} {value!r}: choose {kind} from {least} to {most}")
    if all(option.name != name for option in manifest.options):
        raise _unsupported(name)
    return float(value)


def _unsupported(name: str) -> TubeletError:
    return TubeletError(
        f"{name}: this bundle's graphs do not have it; leave it out or, for the fast preset, write new ones "
        "with `tubelet export NEW --weights BUNDLE/weights.safetensors`"
    )


def _wanted(manifest: Manifest, classes: Sequence[str] | None) -> tuple[bool, ...]:
    labels = [label.casefold() for label in manifest.labels]
    if classes is None:
        return (True,) * len(labels)
    names = {str(name).strip().casefold() for name in ([classes] if isinstance(classes, str) else classes)}
    for name in sorted((names or {""}).difference(labels)):
        raise TubeletError(f"class {name!r}: unknown; choose from {', '.join(manifest.labels)}")
    reported = manifest.reported or range(len(labels))
    chosen = {shown for label, shown in zip(labels, reported, strict=True) if label in names}
    return tuple(shown in chosen for shown in reported)


def _polygons(given: Sequence[ArrayLike]) -> NDArray[np.float32]:
    """(polygons, corners, 2). A polygon with fewer corners repeats its last."""
    try:
        polygons = [np.array(each, np.float32).reshape(-1, 2) for each in given]
    except (TypeError, ValueError):
        polygons = [np.empty((0, 2), np.float32)]
    if len(polygons) > MOST_POLYGONS or not all(
        3 <= len(each) <= MOST_CORNERS and math.isfinite(each.sum()) for each in polygons
    ):
        raise TubeletError(
            f"ignore: give a list of up to {MOST_POLYGONS} polygons, each of 3 to {MOST_CORNERS} points X,Y"
        )
    if any(np.abs(each).max() <= 1 for each in polygons):
        raise TubeletError("ignore: a polygon is under a pixel in size; give pixels, not fractions")
    most = max(map(len, polygons))
    return np.stack([np.pad(each, ((0, most - len(each)), (0, 0)), "edge") for each in polygons])
