"""The `paper` preset: its stages, the tensors between them, and the programs that a host runs.

Each frame's two feature maps join a queue. On a keyframe, the last keyframe's anchors are carried through the
queue and classified. So there is only clip mode.
A checkpoint that has Track-RNN and no LSTM only follows.
"""

from collections.abc import Iterable
from typing import get_args

from torch import nn

from tubelet.bundles.manifest import Option
from tubelet.bundles.program import Axis, DType, PixelFormat, Program, Step, TensorSpec
from tubelet.models.nms import MOST_BOXES, Nms
from tubelet.models.paper import anchors, clip, dense, following, linking, rpn
from tubelet.models.paper.networks import PaperNetworks
from tubelet.models.paper.settings import ALEXNET, MOST_ANCHORS, PaperSettings
from tubelet.models.paper.table_pool import TablePool
from tubelet.models.paper.tpn import windows
from tubelet.models.pipeline import Pipeline, Stage
from tubelet.models.resize import Resize
from tubelet.models.selection import Rank

FORMATS = get_args(PixelFormat)
HEAVY = ("base_trunk", "tpn_trunk", "base_tail", "tpn_tail", "pool", "hold", "classify", "describe", "choose")
STATE = ("anchors", "ends", "ids", "last_id", "due", "base_maps", "tpn_maps")
DETECTIONS = ("det_boxes", "det_scores", "det_classes")
WHOLE = ("ids", "last_id", "slot", "det_classes", "labels", "count")
ALEXNET_LEAST = 31  # pixels that give one cell: its first layers are not padded to the full size
Shape = tuple[int | str, ...]


def pipeline(networks: PaperNetworks, programs: dict[str, Program] | None = None) -> Pipeline:
    """programs: others than a host's, made of the same steps."""
    s, shapes = networks.settings, _shapes(networks)
    modules, axes, names = _frame_modules(networks), _axes(s), tuple(STATE)
    if s.temporal:
        modules, programs = modules | _modules(networks), programs or _programs(s)
    else:
        modules, names = modules | following.modules(networks, modules["pool"]), following.STATE
        trunk = step("base_trunk", "pixels", "features")
        programs = following.programs({f: (step(f"fit_{f}", "image", "pixels"), trunk) for f in FORMATS})
        shapes, axes = shapes | following.shapes(networks.base.features), axes | following.AXES
    stages: dict[str, Stage] = {}
    for call in (call for program in programs.values() for call in program.steps):
        if call.stage not in stages:
            specs = tuple(_spec(call.stage, name, shapes) for name in call.inputs)
            stages[call.stage] = Stage(modules[call.stage], specs, call.outputs, call.stage in HEAVY)
    state = tuple(_spec("", name, shapes) for name in names)
    return Pipeline(stages, programs, axes, state, tuple(map(Option, clip.Options._fields)))


def step(stage: str, inputs: str, outputs: str) -> Step:
    return Step(stage, tuple(inputs.split()), tuple(outputs.split()))


def frame_steps(format: PixelFormat) -> list[Step]:
    """What tubelet generation does on every frame."""
    return [
        step(f"fit_{format}", "image", "pixels"),
        step("tpn_trunk", "pixels", "features"),
        step("hold", "tpn_maps features", "tpn_maps"),
        step("clock", "due options ends pixels", "due keyframe trail extent"),
    ]


def tubelet_steps(frames: int, window: int) -> list[Step]:
    """Kang et al., Figure 4: from "anchors" to their boxes on each frame, "boxes_0" and onwards."""
    steps = [step("rewind", "window anchors extent", "slot boxes_0"), _fetch("tpn")]
    for members in windows(frames, window):
        first = members[0]
        for frame in sorted(set(members)):
            steps += [_fetch("tpn")] * (frame > first) + _describe("tpn", first, frame)
        steps += [
            step("regress", _names("described", members), "movements"),
            step("decode", f"boxes_{first} movements extent", "moved last_boxes"),
            step("unbind", "moved", _names("boxes", range(first + 1, first + window))),
        ]
    return steps


def classify_step(frames: int) -> Step:
    return step("classify", f"window {_names('described', range(frames))}", "logits refinements")


def generation_programs(s: PaperSettings) -> dict[str, Program]:
    """The same steps with no detector or linking around them: the work that the paper times."""
    frames = s.length + 1
    later = tuple(_names("described", range(1, frames)).split())
    tubelets = ("described_0", *_names("boxes", range(1, frames)).split())
    return {
        "generate.rgb": Program(tuple(frame_steps("rgb")), ("tpn_maps", "features", "extent"), (), True),
        "generate.tubelets": Program(tuple(tubelet_steps(frames, s.window)), later, tubelets),
        "generate.classes": Program((classify_step(frames),), (), ("logits",)),
    }


def _fetch(network: str) -> Step:
    return step("fetch", f"{network}_maps slot features", "map slot")


def _describe(network: str, boxes: int, frame: int) -> list[Step]:
    return [
        step("pool", f"map boxes_{boxes}", "pooled"),
        step(f"{network}_tail", "pooled", f"described_{frame}"),
    ]


def _names(stem: str, numbers: Iterable[int]) -> str:
    return " ".join(f"{stem}_{number}" for number in numbers)


def _programs(s: PaperSettings) -> dict[str, Program]:
    frames, found = (
        s.length + 1,
        " ".join(DETECTIONS),
    )  # clips share their keyframe, on which tracks are linked
    associate = tubelet_steps(frames, s.window)
    associate.append(associate[0])  # back to the first frame, for the classifier
    for frame in range(frames):
        associate += [_fetch("base"), *_describe("base", frame, frame)]
    associate += [
        classify_step(frames),
        step(
            "label",
            f"window logits refinements extent {_names('boxes', range(frames))}",
            "tubelets chances labels",
        ),
        step("link", "tubelets chances labels anchors ends ids last_id extent options", "ids last_id"),
        step("renew", "tubelets chances labels ids backward", "count ids window ready ends anchors"),
    ]
    rank = step("rank", found, f"{found} count det_indices")
    detect = (
        step("propose", "features extent", "proposed_boxes objectness"),
        step("shortlist", "proposed_boxes objectness", found),
        step("nms", found, "det_scores"),
        rank,
        step("keep", f"{found} count", f"{found} count"),
    )
    seed = Program((step("seed", "det_boxes det_scores", "backward"),), (), ("backward",))
    programs = {
        "select": Program((rank,), DETECTIONS, ("count",)),
        "seed": seed,
        "retrace": seed,
        "associate.clip": Program(
            tuple(associate), ("anchors", "ends", "last_id"), ("count", "ids", "window", "ready")
        ),
        "finish": Program((step("show", "window wanted", "objects"),), (), ("objects",)),
    }
    for format in FORMATS:
        base = step("base_trunk", "pixels", "features"), step("hold", "base_maps features", "base_maps")
        kept = "tpn_maps", "base_maps", "features", "due", "extent"
        programs[f"clip.{format}"] = Program((*frame_steps(format), *base), kept, ("keyframe", "trail"), True)
        if s.rpn:
            programs[f"detect.{format}"] = Program(detect, DETECTIONS, ("count",))
    return programs | generation_programs(s)


def _frame_modules(networks: PaperNetworks) -> dict[str, nn.Module]:
    s, base = networks.settings, networks.base
    return {
        **{
            f"fit_{f}": Resize(f, short=s.short_side, long=s.long_side, mean=base.mean, std=base.std)
            for f in FORMATS
        },
        "base_trunk": dense.Trunk(base.trunk),
        "pool": TablePool(base.grid, s.stride, s.long_side),
    }


def _modules(networks: PaperNetworks) -> dict[str, nn.Module]:
    s, base, tpn = networks.settings, networks.base, networks.tpn
    cells = _cells(s, s.short_side) * _cells(s, s.long_side)
    return {
        "base_tail": dense.Tail(base.tail),
        "tpn_trunk": dense.Trunk(tpn.backbone.trunk),
        "tpn_tail": dense.Tail(tpn.backbone.tail),
        "regress": dense.Regress(tpn.regressor),
        "decode": tpn.decoder(),
        "classify": dense.Classify(networks.classifier),
        **({"propose": dense.Propose(networks.rpn)} if s.rpn else {}),
        "shortlist": anchors.Shortlist(),
        "nms": Nms(rpn.DUPLICATE_IOU),
        "rank": Rank(),
        "keep": anchors.Keep(s.anchors),
        "clock": clip.Clock(s.length),
        "hold": clip.Hold(cells),
        "rewind": clip.Rewind(s.length + 1),
        "fetch": clip.Fetch(cells, s.length + 1),
        "unbind": clip.Unbind(),
        "seed": clip.Seed(),
        "label": linking.Label(),
        "link": linking.Link(),
        "renew": linking.Renew(),
        "show": linking.Show(),
    }


def _cells(s: PaperSettings, side: int) -> int:
    return -(-side // s.stride)


def _axes(s: PaperSettings) -> dict[str, Axis]:
    short, long, rows = _cells(s, s.short_side), _cells(s, s.long_side), anchors.Keep(s.anchors).rows
    least = ALEXNET_LEAST if s.backbone == ALEXNET else 1
    priors = len(rpn.SIDES) * len(rpn.ASPECTS)
    return {
        "batch": Axis(1, 1, 1),  # one stream's anchors fill a GPU
        "rows": Axis(4, rows, MOST_ANCHORS),
        "detections": Axis(4, rows, MOST_ANCHORS),
        "ranked": Axis(4, MOST_BOXES, MOST_BOXES),
        "priors": Axis(priors, priors * short * long, priors * short * long),
        "frames": Axis(1, s.length + 1, s.length + 1),
        "height": Axis(6, 1080, 12288),
        "width": Axis(6, 1920, 8192),
        "scaled_height": Axis(least, s.short_side, s.long_side),
        "scaled_width": Axis(least, s.long_side, s.long_side),
        "map_height": Axis(1, short, long),
        "map_width": Axis(1, long, long),
    }


def _shapes(networks: PaperNetworks) -> dict[str, Shape]:
    """Without the batch axis. "stage.name" is for a tensor that this stage sees differently."""
    s, base, classes = networks.settings, networks.base, len(networks.settings.labels)
    queue = (s.length + 1) * _cells(s, s.short_side) * _cells(s, s.long_side)
    shapes: dict[str, Shape] = {
        "image": ("height", "width", 3),
        **dict.fromkeys(("fit_grey.image", "fit_nv12.image"), ("height", "width")),
        "pixels": (3, "scaled_height", "scaled_width"),
        **dict.fromkeys(("features", "map"), ("map_height", "map_width", base.channels)),
        **dict.fromkeys(("tpn_maps", "base_maps"), (queue, base.channels)),
        **dict.fromkeys(("due", "slot", "last_id", "count"), (1,)),
        "extent": (2,),
        "options": (len(clip.Options._fields),),
        "wanted": (classes,),
        "proposed_boxes": ("priors", 4),
        "objectness": ("priors",),
        **dict.fromkeys(("anchors", "ends"), ("rows", 5)),
        **dict.fromkeys(("ids", "labels"), ("rows",)),
        "boxes": ("rows", 4),
        "pooled": ("rows", base.grid, base.grid, base.channels),
        "described": ("rows", base.features),
        **dict.fromkeys(("movements", "moved"), ("rows", s.window - 1, 4)),
        "window": ("rows", "frames", clip.OBJECT),
        "logits": ("rows", "frames", classes + 1),
        "refinements": ("rows", "frames", classes, 4),
        "backward": ("detections", "frames", 5),
        "tubelets": ("rows", "frames", 4),
        "chances": ("rows", "frames"),
    }
    for stage, rows in (("", "detections"), ("rank.", "ranked"), ("nms.", MOST_BOXES), ("keep.", MOST_BOXES)):
        shapes |= {
            f"{stage}det_boxes": (rows, 4),
            f"{stage}det_scores": (rows,),
            f"{stage}det_classes": (rows,),
        }
    return shapes


def _spec(stage: str, name: str, shapes: dict[str, Shape]) -> TensorSpec:
    shape = shapes.get(f"{stage}.{name}") or shapes[name.rstrip("_0123456789")]
    dtype: DType = "uint8" if name == "image" else "int64" if name in WHOLE else "float32"
    return TensorSpec(name, dtype, ("batch", *shape))
