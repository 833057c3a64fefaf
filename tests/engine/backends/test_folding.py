import os
import shutil

import numpy as np
import pytest

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import onnxruntime, open_session
from tubelet.engine.backends.folding import folded


@pytest.mark.parametrize(("stage", "precision"), [("trunk", "fp32"), ("trunk", "fp16"), ("detect", "int8")])
def test_every_convolution_gets_constant_weights_and_computes_the_same(stage, precision):
    path = Bundle.open().graph(stage, precision)
    model = folded(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type.endswith(("QuantizeLinear", "DequantizeLinear")) and node.input[0] in constants:
            constants.update(node.output)
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    assert convolutions and all(constants.issuperset(node.input[1:]) for node in convolutions)
    assert any(node.op_type == "DequantizeLinear" for node in model.graph.node) == (precision == "int8")

    original = open_session(path)
    (pixels,) = original.get_inputs()
    shape = [1, *(size if isinstance(size, int) else 64 for size in pixels.shape[1:])]
    feed = {pixels.name: np.random.default_rng(0).random(shape, np.float32)}
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    np.testing.assert_allclose(found[0], original.run(None, feed)[0], atol=1e-2)


def test_weights_may_have_a_hard_link(small_bundle, tmp_path):
    shutil.copytree(small_bundle.folder, tmp_path / "bundle")
    os.link(tmp_path / "bundle/weights.safetensors", tmp_path / "link")
    assert folded(tmp_path / "bundle/trunk.fp32.onnx") == folded(small_bundle.graph("trunk", "fp32"))
