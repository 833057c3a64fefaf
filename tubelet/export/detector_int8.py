"""Adds 8-bit graphs of a user's detector to a bundle, with ranges from their own footage."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import checksum
from tubelet.bundles.sessions import open_session
from tubelet.detectors.model_graph import half_precision, head_tensors
from tubelet.detectors.wiring import MODEL, DetectorStages, resize_stage, with_stages
from tubelet.errors import TubeletError
from tubelet.export.uint8 import quantised
from tubelet.frame import as_array
from tubelet.media.reader import open_source

FRAMES, LONGEST_GAP = 32, 30
PER_CHANNEL_OPSET = 13
FLOAT_SHARE = 1 / 8  # of the convolutions: the first have few channels, of very unequal ranges
# On a processor, what lies between convolutions stays in 8 bits too.
BETWEEN = {"Add", "Concat", "LeakyRelu", "MaxPool", "Mul", "Relu", "Resize", "Sigmoid", "Slice", "Split"}


def with_int8(bundle: Bundle, footage: Path, folder: Path) -> Bundle:
    """folder: an empty one, for the new graphs."""
    stage, own = bundle.manifest.stages[MODEL], bundle.manifest.detector_model
    assert own
    if own.precision != "fp32":
        raise TubeletError(f"--calibrate: {own.name} is in {own.precision} already; give the FP32 model")
    samples, model = _samples(bundle, footage), _with_opset(onnx.load(bundle.graph(MODEL, "fp32")), own.name)
    for node in model.graph.node:  # the quantiser picks nodes by name
        node.name = node.output[0]
    if not (body := _body(model)):
        raise TubeletError(f"--calibrate: {own.name} has no convolutions to put in 8 bits; leave it out")
    convolutions = [node.name for node in model.graph.node if node.name in body and node.op_type == "Conv"]
    symmetric = quantised(model, samples, nodes=convolutions, symmetric=True)
    models = {"uint8": quantised(model, samples, nodes=body), "int8": half_precision(symmetric) or symmetric}
    files = {precision: f"{MODEL}.{precision}.onnx" for precision in models}
    for precision, file in files.items():
        onnx.save(models[precision], folder / file)
    stage = replace(stage, graphs={**stage.graphs, **files})  # type: ignore[dict-item]
    checksums = {file: checksum(folder / file) for file in files.values()}
    return with_stages(bundle, DetectorStages({MODEL: stage}, checksums, {}), folder)


def _samples(bundle: Bundle, footage: Path) -> list[np.ndarray]:
    """The model's inputs for frames that are spread over the footage."""
    source, resize = open_source(footage), open_session(bundle.graph(resize_stage("rgb"), "fp32"))
    gap = min(max((source.length or 0) // FRAMES, 1), LONGEST_GAP)
    with closing(source.pictures()) as pictures:
        images = (as_array(picture.image) for picture in islice(pictures, 0, gap * FRAMES, gap))
        return [resize.run(None, {"image": image[None]})[0] for image in images]


def _with_opset(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    if max(each.version for each in model.opset_import if not each.domain) >= PER_CHANNEL_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError):
        raise TubeletError(
            f"--calibrate: export {name} again, with opset {PER_CHANNEL_OPSET} or later"
        ) from None


def _body(model: onnx.ModelProto) -> list[str]:
    """The convolutions, but for the first and those that give boxes and scores, and what joins them."""
    head, inside, names = head_tensors(model), set[str](), []
    constants = {tensor.name for tensor in model.graph.initializer}
    constants.update(node.output[0] for node in model.graph.node if node.op_type == "Constant")
    convolutions = [i for i, node in enumerate(model.graph.node) if node.op_type == "Conv"] or [0]
    for node in model.graph.node[convolutions[int(len(convolutions) * FLOAT_SHARE)] :]:
        data = set(node.input[:1] if node.op_type in ("Resize", "Slice", "Split") else node.input) - constants
        follows = node.op_type in BETWEEN and data and data <= inside
        if (node.op_type == "Conv" or follows) and not head.issuperset(node.output):
            inside.update(node.output)
            names.append(node.name)
    return names
