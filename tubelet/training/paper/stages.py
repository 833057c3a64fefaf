"""The stages of training: each one's published schedule, and the networks that it starts from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from tubelet.errors import TubeletError
from tubelet.models.paper.linear_tpn import LinearTpn
from tubelet.models.paper.networks import PaperNetworks, load_paper
from tubelet.models.paper.settings import ALEXNET, MOST_ANCHORS, PaperSettings
from tubelet.models.paper.track_rnn import TRAINING_CANDIDATES
from tubelet.training.loop import Schedule
from tubelet.training.optimiser import Method
from tubelet.training.paper.recipes import DetectorRecipe, LstmRecipe, Recipe, TpnRecipe, TrackRnnRecipe

StageName = Literal["detector", "tpn", "lstm", "fast-rcnn", "track-rnn"]


@dataclass(frozen=True)
class StepSchedule(Schedule):
    optimiser: Method
    batch: int  # in each process
    every: int  # steps between falls of the rate
    factor: float
    run: str = ""  # whatever else a resumed run must repeat

    def rate_at(self, step: int) -> float:
        """Muon is not the papers', and so keeps the schedule that it has in the `fast` preset."""
        if self.optimiser == "muon":
            return super().rate_at(step)
        return self.rate * self.factor ** (step // self.every)


MUON_RATE = 3e-3
FINE_TUNING = StepSchedule(90_000, 5e-4, 0, "sgd", 32, 60_000, 0.1)  # Kang et al., section 5.2
FANG = StepSchedule(22_130, 1e-3, 0, "adam", 128, 22_130, 1.0)  # Fang, section 4.1
STAGES: dict[str, tuple[type[Recipe], StepSchedule]] = {
    "detector": (DetectorRecipe, FINE_TUNING),
    "tpn": (TpnRecipe, FINE_TUNING),
    "lstm": (LstmRecipe, StepSchedule(20_000, 0.1, 0, "sgd", 128, 2_000, 0.5)),  # Kang et al., section 5.4
    "fast-rcnn": (DetectorRecipe, FANG),
    "track-rnn": (TrackRnnRecipe, replace(FANG, batch=TRAINING_CANDIDATES)),
}
SIZES = {"backbone", "stride", "grid", "tail", "short_side", "long_side"}
SETTABLE = {
    "detector": {*SIZES, "anchors", "length"},
    "tpn": {"window", "regressor", "targets", "units", "anchors", "length"},
    "lstm": {"temporal", "units", "anchors", "length"},
    "fast-rcnn": {*SIZES, "length"},
    "track-rnn": {"length"},
}


@dataclass(frozen=True)
class Plan:
    """One run of one stage. None stands for the paper's choice."""

    stage: StageName
    start: Path | None = None  # the weights of an earlier run
    imagenet: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # changes to `PaperSettings`
    proposals: Path | None = None
    clips: Path | None = None  # generated ones, to train on as well
    cache: Path | None = None
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    optimiser: Method | None = None
    steps: int | None = None
    rate: float | None = None
    batch: int | None = None
    examples: int | None = None
    seed: int = 0

    def schedule(self) -> StepSchedule:
        """A shorter run than the paper's has its falls closer together."""
        usual = STAGES[self.stage][1]
        steps = self.steps or usual.steps
        return replace(
            usual,
            steps=steps,
            rate=self.rate or (MUON_RATE if self.optimiser == "muon" else usual.rate),
            seed=self.seed,
            optimiser=self.optimiser or usual.optimiser,
            batch=self.batch or usual.batch,
            every=max(usual.every * min(steps, usual.steps) // usual.steps, 1),
        )


def first_networks(plan: Plan, labels: tuple[str, ...]) -> PaperNetworks:
    """The stage's own part is new. Those that it builds on come from `plan.start`; later ones go."""
    if unknown := plan.settings.keys() - SETTABLE[plan.stage]:
        raise TubeletError(
            f"--{min(unknown).replace('_', '-')}: not a setting of stage {plan.stage}; leave it out"
        )
    if plan.settings.get("anchors", 0) > MOST_ANCHORS:
        raise TubeletError(f"--anchors: at most {MOST_ANCHORS} fit a stream; choose fewer")
    earlier = load_paper(plan.start) if plan.start else None
    if plan.stage in ("detector", "fast-rcnn"):
        return _detector(plan, labels, earlier)
    if earlier is None or (plan.stage == "lstm" and not earlier.settings.regressor):
        needed = {"tpn": "detector", "lstm": "tpn", "track-rnn": "fast-rcnn"}[plan.stage]
        raise TubeletError(
            f"stage {plan.stage} builds on stage {needed}; give that run's weights as --weights"
        )
    if plan.stage == "tpn":
        return _tpn(plan, earlier)
    if plan.stage == "track-rnn":
        networks = _extended(earlier, "track_rnn", track_rnn=True, **plan.settings)
        # A TPN's tail has learned where things lie in a box, which a detector's has learned to ignore.
        source = earlier.tpn.backbone if earlier.settings.regressor else earlier.base
        networks.track_rnn.backbone.tail.load_state_dict(source.tail.state_dict())
        return networks
    if unknown := set(labels) - set(earlier.settings.labels):
        raise TubeletError(f"class {min(unknown)!r}: unknown to the detector; train both on the same classes")
    if earlier.settings.regressor == "rnn" and "units" in plan.settings:
        raise TubeletError("--units: the RNN regressor has fixed them; leave it out")
    return _extended(earlier, "classifier", **{"temporal": "ed-lstm", **plan.settings})


def _detector(plan: Plan, labels: tuple[str, ...], earlier: PaperNetworks | None) -> PaperNetworks:
    changes = {"labels": labels, "rpn": plan.stage == "detector" and not plan.proposals, **plan.settings}
    if earlier is None:
        backbone = {"backbone": ALEXNET} if plan.stage == "fast-rcnn" else {}
        settings = PaperSettings(**{**backbone, **changes})
        if settings.stride != 16 and "resnet" not in settings.backbone:
            raise TubeletError(f"--stride: {settings.backbone} has a stride of 16; leave it out")
        return PaperNetworks(settings, plan.imagenet or True)
    if plan.imagenet or plan.settings.keys() & {"backbone", "stride", "tail"}:
        raise TubeletError(
            "--weights fixes the backbone; leave out --backbone, --stride, --tail and --imagenet"
        )
    if earlier.settings.tail and "grid" in plan.settings:
        raise TubeletError("--grid: the small tail of --weights has fixed it; leave it out")
    fresh = "heads" if labels != earlier.settings.labels else ""
    return _extended(earlier, fresh, regressor="", temporal="", track_rnn=False, **changes)


def _tpn(plan: Plan, earlier: PaperNetworks) -> PaperNetworks:
    """From a 2-frame model, block initialisation (Kang et al., section 3.4); from a detector, random."""
    before = earlier.settings
    changes = {"regressor": "linear", "window": 5 if before.regressor else 2, "temporal": "", **plan.settings}
    if changes["window"] < 2:
        raise TubeletError("--window: a window has 2 frames or more")
    networks = _extended(earlier, "tpn", **changes)
    networks.tpn.backbone.load_state_dict(
        (earlier.tpn.backbone if before.regressor else earlier.base).state_dict()
    )
    if before.regressor:
        ours, pair = networks.tpn.regressor, earlier.tpn.regressor
        if not (isinstance(ours, LinearTpn) and isinstance(pair, LinearTpn) and before.window == 2):
            raise TubeletError(
                f"{plan.start}: block initialisation goes from a linear 2-frame TPN to a linear one; "
                "otherwise start from the detector's weights"
            )
        ours.initialise_from(pair)
        networks.tpn.mean.copy_(earlier.tpn.mean)
        networks.tpn.std.copy_(earlier.tpn.std)
    return networks


def _extended(earlier: PaperNetworks, fresh: str, **changes: Any) -> PaperNetworks:
    """Networks with changed settings, and the weights of `earlier` in every part but `fresh`."""
    networks = PaperNetworks(replace(earlier.settings, **changes))
    for name, part in networks.named_children():
        if name != fresh and hasattr(earlier, name):
            part.load_state_dict(getattr(earlier, name).state_dict())
    return networks
