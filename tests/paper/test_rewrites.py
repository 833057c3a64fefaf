"""The forms that stages take for speed compute what the plain ones do."""

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional
from torchvision.ops import roi_pool

from tubelet.bundles.sessions import onnxruntime, open_session
from tubelet.export.uint8 import to_uint8
from tubelet.export.winograd import to_winograd


def graph_of(nodes, shape, **weights):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *shape]) for name in "xy")
    stored = [numpy_helper.from_array(value.numpy(), name) for name, value in weights.items()]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["r"]), *nodes], "test", [x], [y], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def relative_error(model, x, expected):
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x.numpy()})
    return np.linalg.norm(found - expected.numpy()) / expected.norm()


@pytest.mark.parametrize("side", [7, 14])
def test_winograds_products_are_the_convolution(side):
    torch.manual_seed(0)
    x, w, b = torch.rand(3, 128, side, side), torch.randn(128, 128, 3, 3), torch.randn(128)
    conv = helper.make_node("Conv", ["r", "w", "b"], ["y"], pads=[1] * 4)
    model = to_winograd(graph_of([conv], x.shape[1:], w=w, b=b))
    assert "Conv" not in {node.op_type for node in model.graph.node}
    assert relative_error(model, x, functional.conv2d(x, w, b, padding=1)) < 2e-4


def test_an_average_in_8_bits_counts_its_padding():
    x = torch.rand(2, 8, 7, 7, generator=torch.manual_seed(0))
    window = {"kernel_shape": [3, 3], "strides": [1, 1], "pads": [1] * 4, "count_include_pad": 1}
    average = graph_of([helper.make_node("AveragePool", ["r"], ["y"], **window)], x.shape[1:])
    model = to_uint8(average, [x.numpy()])
    assert "AveragePool" not in {node.op_type for node in model.graph.node}
    assert relative_error(model, x, functional.avg_pool2d(x, 3, 1, 1)) < 0.02


def test_the_pooling_graph_is_torchvisions_roi_pool(bundle):
    torch.manual_seed(0)
    maps = torch.randn(1, bundle.manifest.stages["pool"].inputs[0].shape[-1], 8, 12)
    boxes = (torch.randint(25, (200, 2, 2)) / 24 * torch.tensor([96, 64])).sort(1).values.flatten(1)
    inputs = {"map": maps.permute(0, 2, 3, 1).numpy(), "boxes_0": boxes[None].numpy()}
    (pooled,) = open_session(bundle.graph("pool", "fp32")).run(None, inputs)
    np.testing.assert_array_equal(pooled[0], roi_pool(maps, [boxes], 2, 1 / 8).permute(0, 2, 3, 1))
