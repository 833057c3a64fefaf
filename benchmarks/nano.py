"""A nano-sized detector to time against: the layers of a YOLOv8n at 640x640, with random weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE, CLASSES = 640, 80


class Builder:
    """A tensor is its name, channels and stride."""

    def __init__(self):
        self.nodes, self.weights, self.flop = [], [], 0
        self._random = np.random.default_rng(0)

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(value, f"constant{len(self.weights)}"))
        return self.weights[-1].name

    def node(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, outputs, size=1, step=1, silu=True):
        name, inputs, stride = x
        weight = self._random.normal(0, (2 / inputs) ** 0.5 / size, (outputs, inputs, size, size))
        self.flop += 2 * weight.size * (SIDE // (stride * step)) ** 2
        stored = [self.constant(each.astype(np.float32)) for each in (weight, np.full(outputs, 0.1))]
        name = self.node("Conv", name, *stored, strides=[step] * 2, pads=[size // 2] * 4)
        return self.node("Mul", name, self.node("Sigmoid", name)) if silu else name, outputs, stride * step

    def join(self, *parts):
        names, channels, strides = zip(*parts, strict=True)
        return self.node("Concat", *names, axis=1), sum(channels), strides[0]

    def doubled(self, x):
        return (
            self.node("Resize", x[0], "", self.constant(np.array([1, 1, 2, 2], np.float32))),
            x[1],
            x[2] // 2,
        )

    def block(self, x, width, repeats=1, shortcut=False):
        """Half of the channels pass through a chain of bottlenecks, and every link's output is kept."""
        name, _, stride = self.conv(x, width)
        halves = [f"{name}.{half}" for half in range(2)]
        self.nodes.append(helper.make_node("Split", [name], halves, axis=1, num_outputs=2))
        parts = [(half, width // 2, stride) for half in halves]
        for _ in range(repeats):
            name, *shape = self.conv(self.conv(parts[-1], width // 2, 3), width // 2, 3)
            parts.append((self.node("Add", name, parts[-1][0]) if shortcut else name, *shape))
        return self.conv(self.join(*parts), width)


def nano_detector():
    """The graph and its GFLOP. It ends at the raw maps, so it pays for no box decoding and no NMS."""
    net = Builder()
    levels = [net.conv(("pixels", 3, 1), 16, 3, 2)]
    for width, repeats in ((32, 1), (64, 2), (128, 2), (256, 1)):
        levels.append(net.block(net.conv(levels[-1], width, 3, 2), width, repeats, shortcut=True))
    pooled = [net.conv(levels[-1], 128)]
    for _ in range(3):
        pooled.append((net.node("MaxPool", pooled[-1][0], kernel_shape=[5, 5], pads=[2] * 4), 128, 32))
    coarse = net.conv(net.join(*pooled), 256)
    middle = net.block(net.join(net.doubled(coarse), levels[3]), 128)
    fine = net.block(net.join(net.doubled(middle), levels[2]), 64)
    middle = net.block(net.join(net.conv(fine, 64, 3, 2), middle), 128)
    coarse = net.block(net.join(net.conv(middle, 128, 3, 2), coarse), 256)
    outputs = []
    for level in (fine, middle, coarse):
        for width in (64, CLASSES):
            name, _, stride = net.conv(net.conv(net.conv(level, width, 3), width, 3), width, silu=False)
            shape = [1, width, SIDE // stride, SIDE // stride]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 3, SIDE, SIDE])
    graph = helper.make_graph(net.nodes, "nano", [pixels], outputs, net.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    onnx.checker.check_model(model)
    return model, net.flop / 1e9
