"""A bundle's manifest.json: all that a host must know to run the graphs beside it."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from tubelet.bundles.migration import from_format_1
from tubelet.bundles.program import Axis, Program, TensorSpec
from tubelet.bundles.schema import build
from tubelet.errors import TubeletError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
DETECTOR_WEIGHTS = "detector.safetensors"
OWN_DETECTOR = "detector.onnx"
MAX_BYTES = 1 << 20
MAX_DEPTH = 16
MEND = "copy the bundle again, or write a new one with `tubelet export`"

# 8-bit activations are "int8" for TensorRT, and "uint8" for processors.
GraphPrecision = Literal["fp32", "fp16", "int8", "uint8"]
KernelKind = Literal["resize", "bilinear_pool", "max_pool", "decode", "nms"]


@dataclass(frozen=True)
class Preprocessing:
    """What a detector's pixels must look like: RGB from 0 to 1, less `mean`, over `std`."""

    short_side: int
    long_side: int  # at most
    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class Detector:
    """A published checkpoint. The graphs of the stages that use it point into its model.safetensors."""

    name: str
    revision: str
    checksum: str  # SHA-256
    preprocessing: Preprocessing


@dataclass(frozen=True)
class Policy:
    """How the tracker takes a source of detections. Scores are on that source's own scale."""

    start_score: float  # the default score needed to start a track
    keep_score: float  # and to continue one
    keyframe_rate: float  # calls a second, while objects move at an ordinary pace


@dataclass(frozen=True)
class Option:
    name: str
    default: float = 0.0  # where a host has no value for it


@dataclass(frozen=True)
class OwnDetectorSpec:
    """Format 1's way to hold a user's detector: detector.onnx, which Python makes stages of on loading."""

    names: tuple[str, ...]  # by the model's class ids
    size: int | None = None


@dataclass(frozen=True)
class DetectorModel:
    """Which of a user's models the stage "detect" is. It is only told to the user."""

    name: str
    layout: str
    precision: str  # of the model as it came, which is that stage's "fp32" graph


@dataclass(frozen=True)
class Kernel:
    """The CUDA kernel that can stand in for a stage's graph."""

    kind: KernelKind
    settings: dict[str, Any]


@dataclass(frozen=True)
class StageSpec:
    """An exported stage. Its graphs take `inputs` and give `outputs`, in that order."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[str, ...]
    graphs: dict[GraphPrecision, str]  # file names; there is always "fp32"
    kernel: Kernel | None = None
    uses_detector: bool = False
    heavy: bool = False  # dense enough to be worth threads and FP16
    rowwise: bool = False  # no row of the table reads another, so a host may run it on pieces
    saturates: bool = True  # the "uint8" graph's weights may overflow AVX2's 16-bit sums of two products


@dataclass(frozen=True)
class Manifest:
    preset: str
    settings: dict[str, Any]
    labels: tuple[str, ...]
    detector: Detector
    stages: dict[str, StageSpec]
    programs: dict[str, Program]
    axes: dict[str, Axis]
    state: tuple[TensorSpec, ...]
    checksums: dict[str, str]  # the SHA-256 of every other file, by name
    policy: Policy  # for the bundle's detector
    given_policy: Policy  # for detections that the caller gives
    options: tuple[Option, ...]  # the columns of the tensor "options"
    groups: tuple[int, ...] = ()  # by class: those with one number may share a track. Empty if none do
    reported: tuple[int, ...] = ()  # by class: the class that it is reported as. Empty if each is itself
    context: int = 0  # entries of clip mode's window that stay after their frames are given out
    detector_model: DetectorModel | None = None  # None where the detector is `detector`, or there is none
    own_detector: OwnDetectorSpec | None = None

    def write(self, path: Path) -> None:
        entries = {"format_version": FORMAT_VERSION, **asdict(self)}
        path.write_text(json.dumps(entries, indent=1) + "\n", encoding="utf-8")

    @staticmethod
    def read(path: Path) -> "Manifest":
        try:
            entries = _parse(path)
            version = build(int, entries.get("format_version"), "format_version")
            if version > FORMAT_VERSION:
                raise TubeletError(
                    f"{path}: format version {version} is newer than this Tubelet reads "
                    f"({FORMAT_VERSION}); upgrade: pull the clone and run `pip install .`"
                )
            _require(version >= 1, f"there is no format version {version}")
            manifest: Manifest = build(Manifest, from_format_1(entries) if version == 1 else entries)
            _check_names(manifest)
            _check_wiring(manifest)
        except OSError as error:
            raise TubeletError(f"{path}: cannot be read ({error.strerror}); {MEND}") from None
        except ValueError as error:
            raise TubeletError(f"{path}: damaged ({error}); {MEND}") from None
        return manifest


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    _require(len(data) <= MAX_BYTES, "larger than 1 MiB")
    try:
        entries = json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    level = [entries]
    for _ in range(MAX_DEPTH):
        lists = [item.values() if isinstance(item, dict) else item for item in level if _nests(item)]
        level = [child for children in lists for child in children]
    _require(not level, "nested too deeply")
    return build(dict[str, Any], entries)


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list)


def _check_names(manifest: Manifest) -> None:
    """Files, stages and the detector's revision become parts of paths, so none may hold a separator."""
    for name in [*manifest.checksums, *manifest.stages]:
        _require(re.fullmatch(r"\w[\w.-]{0,99}", name), f"{name!r} is not a plain name inside the folder")
    detector = manifest.detector
    for checksum in [*manifest.checksums.values(), detector.checksum]:
        _require(re.fullmatch("[0-9a-f]{64}", checksum), f"{checksum[:70]!r} is not a SHA-256")
    _require(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", detector.name), "the detector's name is not owner/model")
    _require(re.fullmatch("[0-9a-f]{40}", detector.revision), "the detector's revision is not a commit")
    _require(not manifest.own_detector or OWN_DETECTOR in manifest.checksums, f"{OWN_DETECTOR} is not listed")


def _check_wiring(manifest: Manifest) -> None:
    for policy in (manifest.policy, manifest.given_policy):
        _require(0 <= policy.keep_score <= policy.start_score <= 1, "a policy's scores are not from 0 to 1")
        _require(policy.keyframe_rate > 0, "a policy's keyframe_rate is not over 0")
    count = len(manifest.labels)
    for table in (manifest.groups, manifest.reported):
        fits = len(table) in (0, count) and all(0 <= entry < count for entry in table)
        _require(fits, "groups or reported do not fit the labels")
    _require(manifest.context >= 0, "context is negative")
    for name, axis in manifest.axes.items():
        _require(0 <= axis.least <= axis.usual <= axis.most, f"the sizes of axis {name!r} are out of order")
    for spec in [*manifest.state, *(spec for stage in manifest.stages.values() for spec in stage.inputs)]:
        for size in spec.shape:
            known = size in manifest.axes if isinstance(size, str) else size >= 0
            _require(known, f"tensor {spec.name!r} has the unknown size {size!r}")
    for name, stage in manifest.stages.items():
        _require("fp32" in stage.graphs, f"stage {name!r} has no fp32 graph")
        for file in stage.graphs.values():
            _require(file in manifest.checksums, f"{file!r} is not one of the folder's listed files")
    for name, program in manifest.programs.items():
        for step in program.steps:
            _require(step.stage in manifest.stages, f"program {name!r} calls the unknown {step.stage!r}")
            stage = manifest.stages[step.stage]
            fits = (len(step.inputs), len(step.outputs)) == (len(stage.inputs), len(stage.outputs))
            _require(fits, f"program {name!r} does not fit the tensors of stage {step.stage!r}")
        named = {*program.inputs, *(output for step in program.steps for output in step.outputs)}
        for output in program.outputs + program.results:
            _require(output in named, f"program {name!r} never writes {output!r}")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
