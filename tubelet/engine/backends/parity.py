"""Compares a stage as a GPU runs it with its FP32 graph on the CPU. Some cards get some plans wrong."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.program import Axis, TensorSpec
from tubelet.bundles.sessions import open_session
from tubelet.errors import TubeletError

# Mean error over mean size: well above rounding, well below a broken layer.
TOLERANCE = {"fp32": 0.02, "fp16": 0.1, "int8": 0.5}
LONGEST = 384  # a longer axis would only make the check slow


def check_parity(
    bundle: Bundle, stage: str, precision: str, run: Callable[..., Sequence[NDArray[Any]]]
) -> None:
    """run: the stage under test, from NumPy arrays to NumPy arrays."""
    spec = bundle.manifest.stages[stage]
    precision = precision if precision in spec.graphs else "fp32"
    random = np.random.default_rng(0)
    inputs = [_sample(each, bundle.manifest.axes, random) for each in spec.inputs]
    reference = open_session(bundle.graph(stage, "fp32"), threads=0)
    expected = reference.run(
        None, {each.name: value for each, value in zip(spec.inputs, inputs, strict=True)}
    )
    for name, got, wanted in zip(spec.outputs, run(*inputs), expected, strict=True):
        if fault := _fault(got, wanted, precision):
            way_out = "another back end" if precision == "fp32" else "precision fp32"
            raise TubeletError(
                f"{stage} in {precision} is wrong on this card ({name} {fault}); choose {way_out}"
            )


def _fault(got: NDArray[Any], wanted: NDArray[Any], precision: str) -> str | None:
    if got.shape != wanted.shape:
        return f"has shape {got.shape}, not {wanted.shape}"
    if wanted.dtype.kind != "f":
        # Rounding may rightly change which of two close classes wins.
        share = np.mean(got != wanted) if precision == "fp32" and got.size else 0
        return f"differs in {share:.0%} of its entries" if share > 0.1 else None
    finite = np.isfinite(wanted)
    got, wanted = got[finite].astype(np.float64), wanted[finite].astype(np.float64)
    if not np.isfinite(got).all():
        return "holds NaN or infinity"
    error = np.abs(got - wanted).sum() / (np.abs(wanted).sum() + 1e-3 * wanted.size + 1e-9)
    return f"is off by {error:.0%}" if error > TOLERANCE[precision] else None


def _sample(spec: TensorSpec, axes: Mapping[str, Axis], random: np.random.Generator) -> NDArray[Any]:
    def size_of(name: str) -> int:
        return max(axes[name].least, 1 if name == "batch" else min(axes[name].usual, LONGEST))

    shape = [size_of(size) if isinstance(size, str) else size for size in spec.shape]
    if spec.dtype != "float32":
        return random.integers(0, 2, shape).astype(spec.dtype)
    values = random.random(shape, np.float32)
    if shape[-1] == 4:  # in case they are boxes
        values[..., 2:] += values[..., :2]
    return values
