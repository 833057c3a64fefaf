"""The stages that have kernels export in forms of their own, which must pass the kernels' cases too."""

import pytest
import torch

from tests.kernels import cases
from tubelet.bundles.program import Axis, TensorSpec
from tubelet.bundles.sessions import open_session
from tubelet.export.graph import export_graph
from tubelet.models.nms import Nms
from tubelet.models.pipeline import Stage
from tubelet.models.pooling import BilinearPool, MaxPool
from tubelet.models.resize import Resize

CASES = [case for case in cases.BOX_CASES if case != "none"]  # a host never runs a stage on no rows
SAMPLES = {
    "bilinear": (
        BilinearPool(cases.LEVELS, 5, 1.5),
        [(cases.CELLS, 6), ("rows", 2, 4), ("rows",)],
        lambda: [cases.bilinear_inputs(case, 6) for case in CASES],
    ),
    "max": (
        MaxPool(7, 4),
        [("height", "width", 3), ("rows", 4)],
        lambda: [cases.max_inputs(case, 3) for case in CASES],
    ),
    "nms": (
        Nms(0.3),
        [("rows", 4), ("rows",), ("rows",)],
        lambda: [cases.nms_inputs(case) for case in CASES],
    ),
    "resize": (
        Resize("bgr", size=(24, 37), **cases.NORMALISATION),
        [("height", "width", 3)],
        lambda: [(cases.frames_of("bgr", *shape),) for shape in [(3, 108, 192), (1, 10, 6), (1, 1, 1)]],
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_graph_computes_what_the_module_does(name, tmp_path):
    module, shapes, make_samples = SAMPLES[name]
    samples = make_samples()
    specs = tuple(
        TensorSpec(f"x{i}", str(value.dtype).removeprefix("torch."), ("batch", *shape))
        for i, (value, shape) in enumerate(zip(samples[0], shapes, strict=True))
    )
    axes = dict.fromkeys(["batch", "rows", "height", "width"], Axis(1, 8, 1024))
    (tmp_path / "graph.onnx").write_bytes(
        export_graph(Stage(module, specs, ("y",)), axes).SerializeToString()
    )
    session = open_session(tmp_path / "graph.onnx")
    for inputs in samples:
        (found,) = session.run(None, {spec.name: x.numpy() for spec, x in zip(specs, inputs, strict=True)})
        torch.testing.assert_close(torch.from_numpy(found), module(*inputs)[0], atol=1e-3, rtol=0)
