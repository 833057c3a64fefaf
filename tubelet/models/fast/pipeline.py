"""The `fast` preset: its stages' modules, and the shapes of the tensors between them."""

from torch import nn

from tubelet.bundles.manifest import Option
from tubelet.bundles.program import MAX_AGE, MOST_CORNERS, MOST_POLYGONS, Axis, DType, TensorSpec
from tubelet.detectors.detr import DETR_R50
from tubelet.detectors.names import MOST_LABELS
from tubelet.models.fast import (
    association,
    columns,
    frame_difference,
    life_cycle,
    observation,
    report,
    scheduler,
    step,
)
from tubelet.models.fast.camera import CameraMotion
from tubelet.models.fast.follower import CUES, HISTORY
from tubelet.models.fast.fusion import Fuse
from tubelet.models.fast.networks import FastSettings, Networks, advance_steps, load_networks, seed_steps
from tubelet.models.fast.programs import FORMATS, SCENE, TABLE, programs
from tubelet.models.fast.thumbnail import CELL, Thumbnail
from tubelet.models.fast.track_rnn import Recognise
from tubelet.models.fast.trunk import MEAN, STD, pyramid_levels
from tubelet.models.nms import MOST_BOXES, Nms
from tubelet.models.pipeline import Pipeline, Stage
from tubelet.models.resize import Resize
from tubelet.models.selection import Rank, ScoreFilter
from tubelet.models.table import Options

__all__ = ["FastSettings", "Networks", "load_networks", "pipeline"]

DUPLICATE_IOU = 0.7
CONTEXT = 4  # entries that stay in the window, for smoothing those after them
DEFAULTS = {"effort": 1.0, "max_age": MAX_AGE}
ROWWISE = {each.stage for each in (*seed_steps(), *advance_steps())}  # followers know nothing of each other
PAIRING = ("adapt", "compare", "match", "fuse", "update", "merge_live", "merge_clip")  # tracks and detections
AXES = {
    "batch": Axis(1, 1, 16),
    "rows": Axis(association.SHORTLIST, 32, 512),
    "detections": Axis(association.SHORTLIST, 32, MOST_BOXES),
    "boxes": Axis(association.SHORTLIST, 32, 512 + MOST_BOXES),
    "frames": Axis(1, 20, 160),
    "held": Axis(1, 60, 256),
    "candidates": Axis(1, 2, 2),
    "classes": Axis(1, 80, MOST_LABELS + 1000),
    "polygons": Axis(1, 1, MOST_POLYGONS),
    "corners": Axis(3, 4, MOST_CORNERS),
    "height": Axis(6, 1080, 12288),
    "width": Axis(6, 1920, 8192),
    "detector_height": Axis(32, 750, 1333),
    "detector_width": Axis(32, 1333, 1333),
}
WHOLE = {
    *("ids", "det_ids", "last_id", "level", "wide_level", "match", "shortlist", "keyframe"),
    *("det_classes", "det_groups", "det_indices", "class_table"),
}
Shape = tuple[int | str, ...]


def pipeline(settings: FastSettings, networks: Networks, detector: nn.Module) -> Pipeline:
    modules, wiring, shapes = _modules(networks, detector), programs(), _shapes(settings)
    stages: dict[str, Stage] = {}
    for each in (each for program in wiring.values() for each in program.steps):
        if each.stage not in stages:
            specs = tuple(_spec(name, shapes, each.stage) for name in each.inputs)
            heavy, rowwise = each.stage in ("trunk", "detect"), each.stage in ROWWISE
            stages[each.stage] = Stage(modules[each.stage], specs, each.outputs, heavy, rowwise)
    state = tuple(_spec(name, shapes) for name in (*TABLE, "last_id", *SCENE))
    options = tuple(Option(name, DEFAULTS.get(name, 0.0)) for name in Options._fields)
    return Pipeline(stages, wiring, AXES, state, options, CONTEXT)


def _modules(networks: Networks, detector: nn.Module) -> dict[str, nn.Module]:
    size, wants = (networks.settings.height, networks.settings.width), DETR_R50.preprocessing
    modules = {
        **networks.stages(*size),
        "thumbnail": Thumbnail(*size),
        "camera": CameraMotion(*size),
        "difference": frame_difference.FrameDifference(*size),
        "carry": step.Carry(*size),
        "carry_back": step.CarryBack(*size),
        "settle": step.Settle(*size),
        "trace": step.Trace(),
        "trace_back": step.TraceBack(),
        "schedule": scheduler.Schedule(*size),
        "adapt": scheduler.Adapt(),
        "plan": scheduler.Plan(),
        "detect": detector,
        "filter": ScoreFilter(*size),
        "nms": Nms(DUPLICATE_IOU),
        "rank": Rank(),
        "compare": association.Compare(Recognise(networks.comparison), *size),
        "match": association.Match(),
        "fuse": Fuse(),
        "update": life_cycle.Update(*size),
        "start": life_cycle.Start(),
        "merge_live": life_cycle.Merge(),
        "merge_clip": life_cycle.Merge(),
        "confirm": life_cycle.Confirm(),
        "record": report.Record(*size),
        "extrapolate": report.Extrapolate(),
        "report_live": report.LiveReport(*size),
        "report_clip": report.ClipReport(*size),
    }
    for format in FORMATS:
        modules[f"shrink_{format}"] = Resize(format, size=size, mean=[MEAN] * 3, std=[STD] * 3)
        modules[f"fit_{format}"] = Resize(
            format, short=wants.short_side, long=wants.long_side, mean=wants.mean, std=wants.std
        )
    return modules


def _shapes(s: FastSettings) -> dict[str, Shape]:
    """Without the batch axis. "stage.name" is for a tensor that this stage sees differently."""
    cells, grid = s.cells**2, (s.height // CELL, s.width // CELL)
    column: dict[str, Shape] = {
        "boxes": (4,),
        "history": (HISTORY, 3),
        "status": (4,),
        "templates": (2, cells, s.channels),
        "memory": (s.units,),
        "life": (len(columns.Life._fields),),
        "ids": (),
        "observation": (observation.COLUMNS,),
        "votes": (2, life_cycle.VOTES),
        "window": ("frames", 4 + len(columns.Trail._fields)),
    }
    row: dict[str, Shape] = {
        **column,
        **{f"{kind}_{name}": shape for kind in ("corrected", "traced") for name, shape in column.items()},
        **dict.fromkeys(("level", "wide_level", "match", "merged", "pending"), ()),
        **dict.fromkeys(("prior", "placed"), (1, 4)),
        **dict.fromkeys(("movements", "candidates"), (2, 4)),
        **dict.fromkeys(("found", "corrected"), (4,)),
        "trail": column["window"],
        "objects": (1, report.OBJECT + 4),
        "shortlist": (association.SHORTLIST,),
        "pair_features": (association.SHORTLIST, len(association.PairFeatures._fields)),
        "cues": (CUES,),
        "summary": (s.head_width,),
        "wide.search": (1, s.wide_grid**2, s.channels),
        "close.search": (1, s.close_grid**2, s.channels),
        "remember.patches": (2, cells, s.channels),
        "seed.patches": (1, cells, s.channels),
        **dict.fromkeys(("pool_box.candidates", "pool_box.placed"), ("candidates", 4)),
    }
    detection = {
        **column,
        **dict.fromkeys(("scores", "classes", "groups", "indices", "taken", "contested", "crowding"), ()),
    }
    return {
        **{name: ("rows", *shape) for name, shape in row.items()},
        **{f"det_{name}": ("detections", *shape) for name, shape in detection.items()},
        **dict.fromkeys(("last_id", "elapsed", "skipped", "cut", "restored", "keyframe"), (1,)),
        **dict.fromkeys(("thumbnail", "reference"), (4, *grid)),
        **dict.fromkeys(("scene", "motion_map", "clutter"), grid),
        **dict.fromkeys(("det_link", "traced_link"), (4,)),
        "backward": ("detections", "frames", 5),
        "image": ("height", "width", 3),
        **{f"{use}_{f}.image": ("height", "width") for use in ("shrink", "fit") for f in ("grey", "nv12")},
        "pixels": (3, s.height, s.width),
        "detector_pixels": (3, "detector_height", "detector_width"),
        "features": (sum(h * w for h, w, _ in pyramid_levels(s.height, s.width)), s.channels),
        "camera": (3,),
        "suspicion": (frame_difference.SCENE,),
        "scheduler": (len(columns.Scheduler._fields),),
        "wake": (5,),
        "extent": (2,),
        "positions": ("held",),
        "options": (len(Options._fields),),
        "wanted": ("classes",),
        "class_table": ("classes", 3),
        "ignore": ("polygons", "corners", 2),
    }


def _spec(name: str, shapes: dict[str, Shape], stage: str | None = None) -> TensorSpec:
    shape = shapes.get(f"{stage}.{name}") or shapes[name]
    if stage and stage not in PAIRING:  # it sees tracks, detections or both, but never two kinds at once
        shape = tuple("boxes" if size in ("rows", "detections") else size for size in shape)
    dtype: DType = "uint8" if name == "image" else "int64" if name in WHOLE else "float32"
    return TensorSpec(name, dtype, ("batch", *shape))
