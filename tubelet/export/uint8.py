"""Puts a whole convolutional graph in 8 bits for processors, with ONNX Runtime's own quantiser."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tubelet.bundles import sessions  # noqa: F401 (turns ONNX Runtime's telemetry off)

AVERAGE = {"kernel_shape": [3, 3], "strides": [1, 1], "pads": [1] * 4, "count_include_pad": 1}
LAYERS = ["Conv", "Relu", "Add", "Concat", "MaxPool", "Transpose", "Reshape", "Squeeze"]


def to_uint8(model: onnx.ModelProto, samples: Sequence[np.ndarray]) -> onnx.ModelProto:
    """A quantised copy. samples: values of its one input, from which the activations' ranges are taken."""
    return quantised(_without_averages(model), samples, kinds=LAYERS)


def quantised(
    model: onnx.ModelProto,
    samples: Sequence[np.ndarray],
    *,
    kinds: Sequence[str] | None = None,
    nodes: Sequence[str] | None = None,
    symmetric: bool = False,
) -> onnx.ModelProto:
    """With Q/DQ around those kinds of layer, or those nodes. symmetric: in the form that TensorRT takes."""
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({model.graph.input[0].name: sample} for sample in samples)
    kinds = kinds or sorted({node.op_type for node in model.graph.node if node.name in (nodes or ())})
    options = {
        "ActivationSymmetric": True,
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantization": kinds,
    }
    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "fp32.onnx"), Path(scratch, "uint8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # it advises steps that the exporter has already taken
        try:
            quantize_static(
                source,
                result,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                op_types_to_quantize=kinds,
                nodes_to_quantize=nodes,
                per_channel=True,
                activation_type=QuantType.QInt8 if symmetric else QuantType.QUInt8,
                extra_options=options if symmetric else None,
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(result)


def _without_averages(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with each 3x3 average as a depthwise convolution, whose 8-bit kernel is many times faster."""
    result = onnx.shape_inference.infer_shapes(model)
    graph = result.graph
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}
    for node in graph.node:
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.op_type == "AveragePool" and AVERAGE.items() <= given.items():
            channels, name = shapes[node.input[0]][1].dim_value, f"{node.output[0]}.ninths"
            graph.initializer.append(
                numpy_helper.from_array(np.full((channels, 1, 3, 3), 1 / 9, np.float32), name)
            )
            node.CopyFrom(
                helper.make_node("Conv", [node.input[0], name], node.output, group=channels, pads=[1] * 4)
            )
    return result
