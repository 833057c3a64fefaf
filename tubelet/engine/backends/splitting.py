"""Which of a program's steps a processor may run ahead, and which on pieces of the table."""

from dataclasses import dataclass
from itertools import groupby

from tubelet.bundles.manifest import Manifest
from tubelet.bundles.program import Program, Step

FRAME = (("image",), ("pixels",))  # the inputs of steps that need nothing but the frame


@dataclass(frozen=True)
class Stretch:
    """Steps that follow each other."""

    steps: tuple[Step, ...]
    by_row: tuple[str, ...]  # the inputs to cut into pieces; none, unless every stage is rowwise
    kept: tuple[str, ...]  # the outputs that are read later


@dataclass(frozen=True)
class Plan:
    inputs: tuple[str, ...]
    early: tuple[Step, ...]  # need nothing but the frame
    late: tuple[Stretch, ...]
    answers: tuple[str, ...]
    light: bool  # mostly small stages, so several streams may run it side by side


def plan(manifest: Manifest, name: str) -> Plan:
    program = manifest.programs[name]
    steps, answers = program.steps, program.outputs + program.results
    done = sum(Program(steps[: i + 1], ()).inputs in FRAME for i in range(len(steps)))
    early, late = steps[:done], []
    for rowwise, group in groupby(steps[done:], lambda step: manifest.stages[step.stage].rowwise):
        own = tuple(group)
        done += len(own)
        needed = {*Program(steps[done:], ()).inputs, *answers}
        kept = {output: None for step in own for output in step.outputs if output in needed}
        late.append(Stretch(own, _with_rows(manifest, own) if rowwise else (), tuple(kept)))
    return Plan(program.inputs, early, tuple(late), answers, any(stretch.by_row for stretch in late))


def _with_rows(manifest: Manifest, steps: tuple[Step, ...]) -> tuple[str, ...]:
    """The inputs whose second axis is not of a fixed size."""
    tables = {
        name
        for step in steps
        for name, spec in zip(step.inputs, manifest.stages[step.stage].inputs, strict=True)
        if any(isinstance(size, str) for size in spec.shape[1:2])
    }
    return tuple(name for name in Program(steps, ()).inputs if name in tables)
