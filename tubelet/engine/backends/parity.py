"""Compares a stage as a GPU runs it with its FP32 graph on the CPU. Some cards get some plans wrong."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.program import Program, Step, run_steps
from tubelet.bundles.sessions import open_session
from tubelet.detectors.wiring import DECODE, DETECTIONS, MODEL
from tubelet.engine.comparison import Arrays, detections_difference, difference
from tubelet.engine.samples import LARGEST, sample_picture, sample_tensor
from tubelet.errors import TubeletError

Run = Callable[..., Arrays]


def check_parity(bundle: Bundle, stage: str, precision: str, run: Run) -> None:
    """run: the stage under test, from NumPy arrays to NumPy arrays."""
    precision = precision if precision in bundle.manifest.stages[stage].graphs else "fp32"
    fault = _detector_fault(bundle, run) if stage == MODEL else _stage_fault(bundle, stage, precision, run)
    if fault:
        way_out = "another back end" if precision == "fp32" else "precision fp32"
        raise TubeletError(f"{stage} in {precision} is wrong on this card ({fault}); choose {way_out}")


def _stage_fault(bundle: Bundle, stage: str, precision: str, run: Run) -> str | None:
    inputs = _picture_inputs(bundle, stage) or _seeded_inputs(bundle, stage)
    names = bundle.manifest.stages[stage].outputs
    for name, found, expected in zip(names, run(*inputs), _on_cpu(bundle, stage, *inputs), strict=True):
        if fault := difference(found, expected, precision, strict=False):
            return f"{name} differs: {fault}"
    return None


def _detector_fault(bundle: Bundle, run: Run) -> str | None:
    """A detector's rows may come in any order, so its objects are compared, and then its sorted values."""
    resize, model, after, *_ = bundle.manifest.programs["detect.rgb"].steps
    tensors = _on_picture(bundle, [resize])
    inputs = [tensors[name] for name in model.inputs]
    found, expected = run(*inputs), _on_cpu(bundle, MODEL, *inputs)

    def objects(outputs: Arrays) -> Arrays:
        named = tensors | dict(zip(model.outputs, outputs, strict=True))
        named = run_steps(
            [after] * (after.stage == DECODE), {DECODE: partial(_on_cpu, bundle, DECODE)}, named
        )
        return [named[name] for name in DETECTIONS]

    if fault := detections_difference(objects(found), objects(expected)):
        return fault
    # This catches a wrong answer where the model knows nothing in the picture. The bound is the loosest,
    # since rows near a threshold may come and go.
    for name, ours, theirs in zip(model.outputs, found, expected, strict=True):
        if ours.shape == theirs.shape and (
            fault := difference(np.sort(ours, None), np.sort(theirs, None), "int8")
        ):
            return f"{name} differs: {fault}"
    return None


def _picture_inputs(bundle: Bundle, stage: str) -> Arrays | None:
    """What the stage is given on the sample picture, if it needs nothing but a frame."""
    for name, program in bundle.manifest.programs.items():
        for i, step in enumerate(program.steps if name.endswith(".rgb") else ()):
            if step.stage == stage and Program(program.steps[: i + 1], ()).inputs == ("image",):
                tensors = _on_picture(bundle, program.steps[:i])
                return [tensors[each] for each in step.inputs]
    return None


def _seeded_inputs(bundle: Bundle, stage: str) -> Arrays:
    sizes = {name: max(axis.least, min(axis.usual, LARGEST)) for name, axis in bundle.manifest.axes.items()}
    draw: Any = partial(np.random.default_rng(0).integers, 0)
    return [sample_tensor(spec, sizes | {"batch": 1}, draw) for spec in bundle.manifest.stages[stage].inputs]


def _on_picture(bundle: Bundle, steps: Sequence[Step]) -> dict[str, NDArray[Any]]:
    stages = {step.stage: partial(_on_cpu, bundle, step.stage) for step in steps}
    return run_steps(steps, stages, {"image": sample_picture()[None]})


def _on_cpu(bundle: Bundle, stage: str, *inputs: NDArray[Any]) -> Arrays:
    spec = bundle.manifest.stages[stage]
    session = open_session(bundle.graph(stage, "fp32"), threads=0 if spec.heavy else 1)
    return list(session.run(None, {each.name: x for each, x in zip(spec.inputs, inputs, strict=True)}))
