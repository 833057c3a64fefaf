"""The `fast` preset: its stages, the tensors between them, and the programs that a host runs."""

from typing import get_args

from torch import nn

from tubelet.bundles.program import Axis, DType, PixelFormat, Program, Step, TensorSpec
from tubelet.detectors.detr import DETR_R50
from tubelet.models.detr.network import LABELS
from tubelet.models.fast import sighting
from tubelet.models.fast.association import SHORTLIST, Clues, Compare, Match, Trace
from tubelet.models.fast.follower import CUES, HISTORY
from tubelet.models.fast.fusion import Fuse
from tubelet.models.fast.life_cycle import Merge, Start, Update
from tubelet.models.fast.networks import (
    FOLLOWER,
    FastSettings,
    Networks,
    advance_steps,
    load_networks,
    seed_steps,
)
from tubelet.models.fast.report import ClipReport, LiveReport
from tubelet.models.fast.schedule import BLOCK, PACE, Glance, Tick
from tubelet.models.fast.track_rnn import Recognise
from tubelet.models.fast.trunk import MEAN, STD, pyramid_levels
from tubelet.models.nms import MOST_BOXES, Nms
from tubelet.models.pipeline import Pipeline, Stage
from tubelet.models.resize import Resize
from tubelet.models.selection import Rank, Screen
from tubelet.models.table import Life, Options, Thresholds, Trail

__all__ = ["FastSettings", "Networks", "load_networks", "pipeline"]

FORMATS = get_args(PixelFormat)
TABLE = ("life", *FOLLOWER, "ids", "sighting", "votes")
FOUND = tuple(f"det_{name}" for name in FOLLOWER)  # the followers started on a keyframe's detections
TRACED = tuple(f"traced_{name}" for name in FOLLOWER)  # the same, on their way back
DETECTIONS = ("det_boxes", "scores", "classes")
ROWWISE = {step.stage for step in (*seed_steps(), *advance_steps())}  # followers know nothing of each other
AXES = {
    "batch": Axis(1, 1, 16),
    "rows": Axis(SHORTLIST, 32, 512),
    "found": Axis(SHORTLIST, 32, MOST_BOXES),
    "boxes": Axis(SHORTLIST, 32, 512 + MOST_BOXES),
    "frames": Axis(1, 28, 160),
    "candidates": Axis(1, 2, 2),
    "height": Axis(6, 1080, 12288),
    "width": Axis(6, 1920, 8192),
    "detector_height": Axis(32, 750, 1333),
    "detector_width": Axis(32, 1333, 1333),
}


def pipeline(
    settings: FastSettings, networks: Networks, detector: nn.Module, thresholds: Thresholds | None = None
) -> Pipeline:
    modules = _modules(networks, detector, thresholds or Thresholds())
    programs, tensors = _programs(), _tensors(settings)
    stages: dict[str, Stage] = {}
    for step in (step for program in programs.values() for step in program.steps):
        if step.stage not in stages:
            specs = tuple(_spec(step.stage, name, tensors) for name in step.inputs)
            heavy, rowwise = step.stage in ("trunk", "detect"), step.stage in ROWWISE
            stages[step.stage] = Stage(modules[step.stage], specs, step.outputs, heavy, rowwise)
    state = tuple(tensors[name] for name in (*TABLE, "last_id", "thumbnail", "pace"))
    return Pipeline(stages, programs, AXES, state)


def _modules(networks: Networks, detector: nn.Module, thresholds: Thresholds) -> dict[str, nn.Module]:
    size, wants = (networks.settings.height, networks.settings.width), DETR_R50.preprocessing
    modules = {
        **networks.stages(*size),
        "detect": detector,
        "glance": Glance(),
        "tick": Tick(*size),
        "screen": Screen(LABELS, *size),
        "nms": Nms(thresholds.duplicate_iou),
        "rank": Rank(),
        "trace": Trace(),
        "compare": Compare(Recognise(networks.comparison), LABELS),
        "match": Match(networks.affinity, thresholds),
        "fuse": Fuse(thresholds.hold),
        "update": Update(thresholds),
        "start": Start(len(LABELS)),
        "merge_live": Merge(),
        "merge_clip": Merge(),
        "report_live": LiveReport(*size),
        "report_clip": ClipReport(networks.rescore, *size),
    }
    for format in FORMATS:
        modules[f"shrink_{format}"] = Resize(format, size=size, mean=[MEAN] * 3, std=[STD] * 3)
        modules[f"fit_{format}"] = Resize(
            format, short=wants.short_side, long=wants.long_side, mean=wants.mean, std=wants.std
        )
    return modules


def _step(stage: str, inputs: str, outputs: str) -> Step:
    return Step(stage, tuple(inputs.split()), tuple(outputs.split()))


def _programs() -> dict[str, Program]:
    follower, detections = " ".join(FOLLOWER), " ".join(DETECTIONS)
    carry = (
        _step("trunk", "pixels", "features"),
        *advance_steps(),
        _step("glance", "pixels thumbnail", "thumbnail change stir"),
        _step("tick", "boxes status life change stir pace elapsed options", "life pace trail keyframe"),
    )
    report = _step("report_live", "boxes status life votes options wanted", "objects")
    screen = _step("screen", f"{detections} options wanted", "det_boxes scores groups")
    rank = _step("rank", detections, f"{detections} count det_indices")
    select = (screen, _step("nms", "det_boxes scores groups", "scores"), rank)
    trace = _step("trace", "det_boxes det_status", "backward")

    def match(window: str) -> tuple[Step, Step]:
        tracks = f"{window} templates memory life sighting votes"
        found = "backward det_templates scores classes options"
        return (
            _step("compare", f"{tracks} {found}", "shortlist clues crowding"),
            _step("match", "shortlist clues boxes status life det_boxes", "partner corrected taken pending"),
        )

    update = (
        *seed_steps(
            ("corrected", "unused_history", "corrected_status", "corrected_templates", "unused_memory")
        ),
        _step(
            "update",
            f"{follower} life sighting votes partner corrected corrected_status corrected_templates "
            "scores classes crowding options",
            f"{follower} life sighting votes",
        ),
        _step(
            "start",
            f"{detections} taken last_id options",
            "det_ids det_life det_sighting det_votes last_id",
        ),
    )

    def merge(mode: str, columns: tuple[str, ...]) -> Step:
        pairs = [name for column in columns for name in (column, f"det_{column}")]
        return Step(f"merge_{mode}", ("pending", *pairs), ("count", *columns))

    fuse = _step(
        "fuse", "window backward life sighting partner corrected scores", "window det_window pending ready"
    )
    carried, table = (*FOLLOWER, "life", "features", "thumbnail", "pace"), (*TABLE, "last_id")
    programs = {}
    for format in FORMATS:
        shrink = _step(f"shrink_{format}", "image", "pixels")
        detect = (
            _step(f"fit_{format}", "image", "detector_pixels"),
            _step("detect", "detector_pixels", detections),
        )
        programs[f"live.{format}"] = Program(
            (shrink, *carry, report), (*carried, "trail"), ("keyframe", "objects"), True
        )
        programs[f"clip.{format}"] = Program((shrink, *carry), carried, ("keyframe", "trail"), True)
        programs[f"detect.{format}"] = Program((*detect, *select), DETECTIONS, ("count",), True)
    return {
        **programs,
        "select": Program(select, DETECTIONS, ("count",)),
        "accept": Program((screen, rank), DETECTIONS, ("count",)),
        "associate.live": Program(
            (*seed_steps(FOUND), trace, *match("trail"), *update, merge("live", TABLE), report),
            tuple(name for name in table if name != "ids"),
            ("count", "ids", "objects"),
            True,
        ),
        "seed": Program((*seed_steps(FOUND), trace), FOUND[1:], ("backward",), True),
        "retrace": Program(
            (*advance_steps(TRACED), _step("trace", "traced_boxes traced_status", "backward")),
            TRACED,
            ("backward",),
            True,
        ),
        "associate.clip": Program(
            (*match("window"), fuse, *update, merge("clip", (*TABLE, "window"))),
            tuple(name for name in table if name != "ids"),
            ("count", "ids", "window", "ready"),
        ),
        "finish": Program(
            (_step("report_clip", "window life votes options wanted", "objects"),), (), ("objects",)
        ),
    }


def _tensors(s: FastSettings) -> dict[str, TensorSpec]:
    """The shape of each tensor that a stage reads, by the name it has where the stage is first used."""
    cells, trail = s.cells**2, 4 + len(Trail._fields)
    column: dict[str, tuple[int | str, ...]] = {
        "boxes": (4,),
        "history": (HISTORY, 3),
        "status": (4,),
        "templates": (2, cells, s.channels),
        "memory": (s.units,),
        "life": (len(Life._fields),),
        "ids": (),
        "sighting": (sighting.COLUMNS,),
        "votes": (len(LABELS),),
        "window": ("frames", trail),
    }
    row: dict[str, tuple[int | str, ...]] = {
        **column,
        **{f"corrected_{name}": column[name] for name in ("status", "templates")},
        **dict.fromkeys(("level", "wide_level", "partner", "pending"), ()),
        **dict.fromkeys(("prior", "placed"), (1, 4)),
        **dict.fromkeys(("movements", "candidates"), (2, 4)),
        **dict.fromkeys(("found", "corrected"), (4,)),
        "trail": ("frames", trail),
        "shortlist": (SHORTLIST,),
        "clues": (SHORTLIST, len(Clues._fields)),
        "cues": (CUES,),
        "summary": (s.head_width,),
    }
    shapes: dict[str, tuple[int | str, ...]] = {
        **{name: ("rows", *shape) for name, shape in row.items()},
        **{f"det_{name}": ("found", *shape) for name, shape in column.items()},
        **dict.fromkeys(("scores", "classes", "groups", "taken", "crowding"), ("found",)),
        **dict.fromkeys(("last_id", "change", "elapsed"), (1,)),
        "backward": ("found", "frames", 5),
        "image": ("height", "width", 3),
        "pixels": (3, s.height, s.width),
        "detector_pixels": (3, "detector_height", "detector_width"),
        "features": (sum(h * w for h, w, _ in pyramid_levels(s.height, s.width)), s.channels),
        "thumbnail": (3, s.height // BLOCK, s.width // BLOCK),
        "stir": (s.height // BLOCK, s.width // BLOCK),
        "pace": (PACE,),
        "extent": (2,),
        "options": (len(Options._fields),),
        "wanted": (len(LABELS),),
        "wide.search": ("rows", 1, s.wide_grid**2, s.channels),
        "close.search": ("rows", 1, s.close_grid**2, s.channels),
        "remember.patches": ("rows", 2, cells, s.channels),
        "seed.patches": ("rows", 1, cells, s.channels),
        "pool_box.candidates": ("rows", "candidates", 4),
        **{
            f"{use}_{format}.image": ("height", "width")
            for use in ("shrink", "fit")
            for format in ("grey", "nv12")
        },
    }
    whole = {
        "ids",
        "det_ids",
        "last_id",
        "level",
        "wide_level",
        "partner",
        "shortlist",
        "classes",
        "groups",
    }
    specs = {}
    for key, shape in shapes.items():
        name = key.rpartition(".")[2]
        dtype: DType = "uint8" if name == "image" else "int64" if name in whole else "float32"
        specs[key] = TensorSpec(name, dtype, ("batch", *shape))
    return specs


def _spec(stage: str, name: str, tensors: dict[str, TensorSpec]) -> TensorSpec:
    spec = tensors.get(f"{stage}.{name}") or tensors[name]
    if stage in ("compare", "match", "fuse", "update", "merge_live", "merge_clip"):
        return spec
    # Other stages see tracks, detections or both, but never two kinds at once.
    shape = tuple("boxes" if size in ("rows", "found") else size for size in spec.shape)
    return TensorSpec(spec.name, spec.dtype, shape)
