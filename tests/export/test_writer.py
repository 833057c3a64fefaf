import copy
import dataclasses
import sys

import onnx
import pytest
from onnx import TensorProto

from tubelet.bundles.manifest import Kernel
from tubelet.export import writer
from tubelet.export.graph import export_graph
from tubelet.export.parity import ParityError, check_graph


def test_the_manifest_describes_the_pipeline(toy, toy_pipeline):
    manifest = toy.manifest
    assert (manifest.programs, manifest.axes) == (toy_pipeline.programs, toy_pipeline.axes)
    assert list(manifest.stages["dense"].graphs) == ["fp32", "fp16"]
    assert list(manifest.stages["total"].graphs) == ["fp32"]
    assert manifest.stages["total"].kernel == Kernel("nms", {"threshold": 0.5})
    assert {path.name for path in toy.folder.iterdir()} == {"manifest.json", *manifest.checksums}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_graphs_are_standard_and_hold_neither_weights_nor_paths(toy, precision):
    path = toy.graph("dense", precision)
    onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path, load_external_data=False)
    assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (10, [("", 18)])
    assert [d.dim_param for d in model.graph.input[0].type.tensor_type.shape.dim] == [
        "batch",
        "height",
        "width",
        "",
    ]
    assert max(len(tensor.raw_data) for tensor in model.graph.initializer) < 1024
    assert b".py" not in path.read_bytes() and sys.prefix.encode() not in path.read_bytes()


def test_fp16_keeps_norms_softmax_coordinates_and_edges_in_fp32(toy):
    graph = onnx.shape_inference.infer_shapes(onnx.load(toy.graph("dense", "fp16"))).graph
    half = {
        v.name: v.type.tensor_type.elem_type == TensorProto.FLOAT16
        for v in [*graph.value_info, *graph.output]
    }

    def in_half(op_type):
        return [half[node.output[0]] for node in graph.node if node.op_type == op_type]

    assert in_half("Conv") == [True]
    assert in_half("MatMul") == [True, False]
    assert in_half("LayerNormalization") == in_half("Softmax") == [False]
    assert not any(half[output.name] for output in graph.output)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("change", [0.05, float("nan")])
def test_parity_catches_a_module_that_changed(toy, toy_pipeline, precision, change):
    stage = toy_pipeline.stages["dense"]
    changed = dataclasses.replace(stage, module=copy.deepcopy(stage.module))
    changed.module.box.bias.data += change
    with pytest.raises(ParityError, match="boxes differs from PyTorch's"):
        check_graph(toy.graph("dense", precision), precision, changed, toy_pipeline.axes)


@pytest.mark.parametrize("changed", [[], ["dense"]])
def test_only_changed_stages_are_exported_again(toy, toy_pipeline, tmp_path, monkeypatch, changed):
    pipeline, exported = copy.deepcopy(toy_pipeline), []
    for name in changed:
        pipeline.stages[name].module.norm.eps = 0.5
    monkeypatch.setattr(
        writer, "export_graph", lambda *given: exported.append(given[0]) or export_graph(*given)
    )
    described = {"preset": "toy", "settings": {}, "labels": ("thing",), "detector": toy.manifest.detector}
    again = writer.write_bundle(
        pipeline, tmp_path, weights=toy.weights, policy=toy.manifest.policy, donor=toy, **described
    )
    assert exported == [pipeline.stages[name] for name in changed]
    assert (again.manifest == toy.manifest) == (not changed)
