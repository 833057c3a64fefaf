"""Writes small ONNX graphs as arithmetic, with no PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tubelet.bundles.program import TensorSpec

OPSET, IR_VERSION = 18, 10
END = 2**31 - 1  # of any axis


def declared(spec: TensorSpec) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype))
    return helper.make_tensor_value_info(spec.name, kind, spec.shape)


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="stage")

    def input(self, spec: TensorSpec) -> "Value":
        self._graph.input.append(declared(spec))
        return Value(self, spec.name)

    def op(self, kind: str, *inputs: Any, output: int = 0, **attributes: Any) -> "Value":
        """inputs: values, None for one left out, or constants: float32 or int64, unless they are arrays.

        output: which of the operator's is wanted.
        """
        names = ["" if each is None else self._named(each) for each in inputs]
        outputs = [f"{kind}_{len(self._graph.node)}_{i}" for i in range(output + 1)]
        self._graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        return Value(self, outputs[output])

    def join(self, *parts: Any, axis: int = 0) -> "Value":
        """A whole number among the parts is a vector of one."""
        return self.op("Concat", *([each] if isinstance(each, int) else each for each in parts), axis=axis)

    def model(self, outputs: Mapping[str, "Value"]) -> onnx.ModelProto:
        """As in every stage's graph, an output "x" is named "x_out"."""
        for name, value in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [value.name], [f"{name}_out"]))
            self._graph.output.add(name=f"{name}_out")
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=IR_VERSION)
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)  # for the outputs' types
        del model.graph.value_info[:]
        return model

    def _named(self, value: Any) -> str:
        if isinstance(value, Value):
            return value.name
        array = np.asarray(value)
        name = f"constant_{len(self._graph.initializer)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _operator(kind: str, swapped: bool = False) -> Any:
    return lambda a, b: a.graph.op(kind, *((b, a) if swapped else (a, b)))


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. `//` is for whole numbers that are not negative."""

    graph: Graph
    name: str

    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __truediv__ = __floordiv__ = _operator("Div")
    __gt__, __lt__, __and__, __or__ = map(_operator, ("Greater", "Less", "And", "Or"))

    def __call__(self, kind: str, *more: Any, **attributes: Any) -> "Value":
        """That operator, with this as its first input."""
        return self.graph.op(kind, self, *more, **attributes)

    def slice(self, axis: int, start: int, stop: int = END) -> "Value":
        return self("Slice", [start], [stop], [axis])

    def size(self, axis: int) -> "Value":
        """As a vector of one."""
        return self("Shape").slice(0, axis, axis + 1)

    def float(self) -> "Value":
        return self("Cast", to=onnx.TensorProto.FLOAT)

    def long(self) -> "Value":
        return self("Cast", to=onnx.TensorProto.INT64)
