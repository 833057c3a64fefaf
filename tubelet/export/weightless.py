"""Makes a graph point into a .safetensors file beside it, so that weights are stored once."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tubelet.bundles.weights import read_header

SMALLEST = 256  # values; a shorter tensor takes little more room than a pointer to it


@dataclass(frozen=True)
class Stored:
    """One FP32 tensor of a .safetensors file."""

    name: str
    offset: int
    values: np.ndarray


def stored_tensors(path: Path) -> dict[tuple[int, ...], list[Stored]]:
    """The file's FP32 tensors by shape, mapped but not read."""
    data, (header, start) = np.memmap(path, mode="r"), read_header(path)
    by_shape = defaultdict(list)
    for name, entry in header.items():
        if name != "__metadata__" and entry["dtype"] == "F32":
            begin, end = (start + offset for offset in entry["data_offsets"])
            values = np.asarray(data[begin:end]).view("<f4").reshape(entry["shape"])
            by_shape[values.shape].append(Stored(name, begin, values))
    return by_shape


def point_into(model: onnx.ModelProto, weights: Path) -> None:
    """Replace each initializer that `weights` holds: as it is, transposed, or scaled by a batch norm.

    Those that export has renamed are matched by content. Runtimes fold the added nodes when they load.
    """
    graph, stored = model.graph, stored_tensors(weights)
    added = []
    for tensor in list(graph.initializer):
        # The exporter may fold a norm into a weight and leave it its name.
        named = [each for each in stored[tuple(tensor.dims)] if each.name == tensor.name]
        if named and not tensor.external_data and (source := _equal(numpy_helper.to_array(tensor), named)):
            tensor.CopyFrom(_pointer(tensor.name, source, weights))
        if tensor.data_type != TensorProto.FLOAT or tensor.external_data or np.prod(tensor.dims) < SMALLEST:
            continue
        name, values = tensor.name, numpy_helper.to_array(tensor)
        if source := _equal(values, stored[values.shape]):
            tensor.CopyFrom(_pointer(name, source, weights))
        elif values.ndim == 2 and (source := _equal(values.T, stored[values.T.shape])):
            tensor.CopyFrom(_pointer(f"{name}.stored", source, weights))
            added.append(helper.make_node("Transpose", [tensor.name], [name], perm=[1, 0]))
        elif values.ndim == 4 and (found := _scaled(values, stored[values.shape])):
            tensor.CopyFrom(_pointer(f"{name}.stored", found[0], weights))
            graph.initializer.append(numpy_helper.from_array(found[1], f"{name}.norm"))
            added.append(helper.make_node("Mul", [tensor.name, f"{name}.norm"], [name]))
    for node in reversed(added):
        graph.node.insert(0, node)


def _equal(values: np.ndarray, candidates: list[Stored]) -> Stored | None:
    alike = (each for each in candidates if each.values.flat[0] == values.flat[0])
    return next((each for each in alike if np.array_equal(each.values, values)), None)


def _scaled(values: np.ndarray, candidates: list[Stored]) -> tuple[Stored, np.ndarray] | None:
    """A stored tensor, and the factor for each output channel that makes `values` of it."""
    for each in candidates:
        theirs = each.values.astype(np.float64)
        product, square = ((x * theirs).sum((1, 2, 3), keepdims=True) for x in (values, theirs))
        factors = (product / np.where(square > 0, square, 1)).astype(np.float32)
        if np.allclose(each.values * factors, values, rtol=1e-5, atol=1e-20):
            return each, factors
    return None


def _pointer(name: str, source: Stored, weights: Path) -> TensorProto:
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=source.values.shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {
        "location": weights.name,
        "offset": source.offset,
        "length": source.values.nbytes,
    }.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
