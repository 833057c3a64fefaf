"""Tells whether a stage has changed since its graphs were exported."""

import hashlib
import importlib.util
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from tubelet.bundles import half
from tubelet.bundles.program import Axis
from tubelet.export.quantise import RANGES
from tubelet.models.pipeline import Stage

EXPORTERS = [Path(__file__).with_name(f"{name}.py") for name in ("graph", "quantise", "weightless")]
EXPORTERS.append(Path(half.__file__))


def fingerprint(stage: Stage, axes: Mapping[str, Axis], stored: Collection[str] = ()) -> str:
    """A hash of the stage's tensors, settings and source, and of the code that turns them into graphs.

    stored: the weights that its graphs only point to.
    """
    used = [axes[size] for spec in stage.inputs for size in spec.shape if isinstance(size, str)]
    digest = hashlib.sha256(repr((stage.inputs, stage.outputs, stage.heavy, used)).encode())
    modules = list(stage.module.eval().modules())
    for module in modules:
        settings = {name: value for name, value in vars(module).items() if not name.startswith("_")}
        digest.update(repr((type(module).__name__, settings)).encode())
    for name, tensor in (*stage.module.named_parameters(), *stage.module.named_buffers()):
        digest.update(name.encode() if name in stored else tensor.detach().numpy().tobytes())
    for path in (*EXPORTERS, RANGES, *_sources(type(module).__module__ for module in modules)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _sources(module_names: Iterable[str]) -> list[Path]:
    """The files of those of the modules that are Tubelet's, and of all that they import from it."""
    found: dict[str, Path] = {}
    waiting = [name for name in module_names if name.startswith("tubelet.")]
    while waiting:
        name = waiting.pop()
        if name not in found and (spec := importlib.util.find_spec(name)) and spec.origin:
            found[name] = Path(spec.origin)
            waiting += re.findall(r"from (tubelet\.[\w.]+) import", found[name].read_text(encoding="utf-8"))
    return [found[name] for name in sorted(found)]
