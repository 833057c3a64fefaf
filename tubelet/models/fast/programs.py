"""The `fast` preset's programs: which stages a host runs together, and on which tensors."""

from typing import get_args

from tubelet.bundles.program import PixelFormat, Program, Step
from tubelet.models.fast.association import Compare, Match
from tubelet.models.fast.camera import CameraMotion
from tubelet.models.fast.frame_difference import FrameDifference
from tubelet.models.fast.fusion import Fuse
from tubelet.models.fast.life_cycle import Confirm, Start, Update
from tubelet.models.fast.networks import FOLLOWER, advance_steps, seed_steps
from tubelet.models.fast.report import ClipReport, Extrapolate, LiveReport, Record
from tubelet.models.fast.scheduler import Adapt, Plan, Schedule
from tubelet.models.fast.step import Carry, CarryBack, Settle, Trace, TraceBack
from tubelet.models.fast.thumbnail import Thumbnail
from tubelet.models.fast.trunk import Trunk
from tubelet.models.nms import Nms
from tubelet.models.resize import Resize
from tubelet.models.selection import Rank, ScoreFilter
from tubelet.models.wiring import wire

FORMATS = get_args(PixelFormat)
TABLE = ("life", *FOLLOWER, "ids", "observation", "votes")
SCENE = ("reference", "scene", "suspicion", "camera", "det_link", "clutter", "scheduler")
STARTED = tuple(f"det_{name}" for name in FOLLOWER)  # the followers started on a keyframe's detections
TRACED = tuple(f"traced_{name}" for name in FOLLOWER)  # the same, on their way back
DETECTIONS = ("det_boxes", "det_scores", "det_classes")
SELECTED = (*DETECTIONS, "det_indices")

PLAN, LIVE_REPORT = wire("plan", Plan), wire("report_live", LiveReport)


def programs() -> dict[str, Program]:
    score_filter, rank = wire("filter", ScoreFilter), wire("rank", Rank)
    nms = wire("nms", Nms, ["det_scores"], boxes="det_boxes", scores="det_scores", groups="det_groups")
    select = Program((score_filter, nms, rank), SELECTED, ("count",))
    named = {
        "select": select,
        "accept": Program((score_filter, rank), SELECTED, ("count",)),
        "extrapolate": Program((wire("extrapolate", Extrapolate),), (), ("objects",), True),
        **_keyframe_programs(),
    }
    detect = Step("detect", ("detector_pixels",), DETECTIONS)
    on_pixels = {**_frame_programs(), "detect": Program((detect, *select.steps), SELECTED, ("count",), True)}
    for name, program in on_pixels.items():
        named[f"{name}.pixels"] = program
        stage, pixels = ("fit", "detector_pixels") if name == "detect" else ("shrink", "pixels")
        for format in FORMATS:
            steps = (wire(f"{stage}_{format}", Resize, [pixels]), *program.steps)
            named[f"{name}.{format}"] = Program(steps, program.outputs, program.results, True)
    return named


def _frame_programs() -> dict[str, Program]:
    """The tracking step and the motion check, in each mode."""
    thumbnail, difference = wire("thumbnail", Thumbnail), wire("difference", FrameDifference)
    decide = (wire("schedule", Schedule), PLAN, wire("record", Record))
    step = (
        wire("trunk", Trunk, ["features"]),
        thumbnail,
        wire("camera", CameraMotion),
        difference,
        wire("carry", Carry),
        *advance_steps(),
        wire("settle", Settle),
        *decide,
    )
    check, checked = (thumbnail, difference, *decide), ("life", "clutter", "scheduler", "cut")
    stepped = (*FOLLOWER, "life", "observation", *SCENE, "features", "cut")
    live, clip = ("keyframe", "wake", "objects"), ("keyframe", "wake", "trail")
    return {
        "live": Program((*step, LIVE_REPORT), (*stepped, "trail"), live, True),
        "clip": Program(step, stepped, clip, True),
        "check.live": Program((*check[:-1], LIVE_REPORT), checked, live, True),
        "check.clip": Program(check, checked, clip, True),
    }


def _keyframe_programs() -> dict[str, Program]:
    seed = (*seed_steps(STARTED), wire("trace", Trace))
    corrected = ("corrected", "unused_history", "corrected_status", "corrected_templates", "unused_memory")
    update = (*seed_steps(corrected), wire("update", Update), wire("start", Start))

    def match(window: str) -> tuple[Step, ...]:
        return wire("adapt", Adapt), wire("compare", Compare, window=window), wire("match", Match)

    def merge(mode: str, columns: tuple[str, ...]) -> tuple[Step, ...]:
        pairs = [name for column in columns for name in (column, f"det_{column}")]
        return Step(f"merge_{mode}", ("pending", *pairs), ("count", *columns)), wire("confirm", Confirm), PLAN

    traced = {"boxes": "traced_boxes", "history": "traced_history", "link": "traced_link"}
    retrace = (
        wire("carry_back", CarryBack, **traced),
        *advance_steps(TRACED),
        wire("trace_back", TraceBack, **traced, status="traced_status", step_link="det_link"),
    )
    table = (*(name for name in TABLE if name != "ids"), "last_id", "scheduler")
    return {
        "associate.live": Program(
            (*seed, *match("trail"), *update, *merge("live", TABLE), LIVE_REPORT),
            table,
            ("count", "ids", "wake", "objects"),
            True,
        ),
        "seed": Program(seed, STARTED[1:], ("backward",), True),
        "retrace": Program(retrace, (*TRACED, "traced_link"), ("backward",), True),
        "associate.clip": Program(
            (*match("window"), wire("fuse", Fuse), *update, *merge("clip", (*TABLE, "window"))),
            table,
            ("count", "ids", "wake", "window"),
        ),
        "finish": Program((wire("report_clip", ClipReport),), (), ("objects", "ready")),
    }
