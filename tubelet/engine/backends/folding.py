"""Computes a graph's constants ahead. TensorRT's parser does not, and then takes weights for inputs."""

import tempfile
from pathlib import Path

import onnx
from onnx import external_data_helper, helper, numpy_helper

from tubelet.bundles.sessions import open_session

# TensorRT needs to see how weights are quantised, and the others give a new value on each run.
KEPT = ("QuantizeLinear", "DequantizeLinear", "Random", "Bernoulli", "Multinomial")


def folded(path: Path) -> onnx.ModelProto:
    """The graph with its weights inside it, and with no node that reads only constants."""
    model = _with_weights(path)
    graph = model.graph
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return model  # a nested graph reads tensors that its node does not list
    constants, outputs = (
        {"", *(each.name for each in graph.initializer)},
        {each.name for each in graph.output},
    )
    early, late = [], []
    for node in graph.node:
        known = constants.issuperset(node.input) and not node.op_type.startswith(KEPT)
        if known and outputs.isdisjoint(node.output):
            constants.update(node.output)
            early.append(node)
        else:
            late.append(node)
    read = outputs.union(*(node.input for node in late))
    weights = [tensor for tensor in graph.initializer if tensor.name in read]
    if names := [name for node in early for name in node.output if name and name in read]:
        weights += _computed(model, early, names)
    return _like(model, helper.make_graph(late, graph.name, graph.input, graph.output, weights))


def _with_weights(path: Path) -> onnx.ModelProto:
    """`onnx.load` refuses weights that have a hard link, as all files do that uv installs."""
    model = onnx.load(path, load_external_data=False)
    for tensor in filter(external_data_helper.uses_external_data, model.graph.initializer):
        place = external_data_helper.ExternalDataInfo(tensor)
        with path.with_name(Path(place.location).name).open("rb") as file:
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(place.length or -1)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def _computed(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], names: list[str]
) -> list[onnx.TensorProto]:
    read = {name for node in nodes for name in node.input}
    weights = [tensor for tensor in model.graph.initializer if tensor.name in read]
    graph = helper.make_graph(nodes, "constants", [], [onnx.ValueInfoProto(name=n) for n in names], weights)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(_like(model, graph), path := Path(folder, "constants.onnx"))
        values = open_session(path).run(None, {})
    return [numpy_helper.from_array(value, name) for value, name in zip(values, names, strict=True)]


def _like(model: onnx.ModelProto, graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(
        graph, ir_version=model.ir_version, opset_imports=model.opset_import, functions=model.functions
    )
