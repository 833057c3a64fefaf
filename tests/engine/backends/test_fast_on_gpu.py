"""The `fast` preset's own programs through the GPU path, with random weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.engine.backends.emulated import EmulatedBackend
from tests.engine.backends.recording import assert_replays, record
from tests.engine.backends.toy import frame
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.program import Program
from tubelet.engine.backends.modules import specs_of
from tubelet.engine.backends.torch import TorchBackend
from tubelet.engine.backends.torch_cuda import TorchCudaBackend
from tubelet.models.detr.network import Detr
from tubelet.models.fast import pipeline as fast


@pytest.fixture(scope="module")
def pipeline():
    torch.manual_seed(0)
    settings = fast.FastSettings(height=128, width=192)
    return fast.pipeline(settings, fast.Networks(settings), Detr())


@pytest.fixture(scope="module")
def calls(pipeline):
    wiring = {name: getattr(pipeline, name) for name in ("programs", "axes", "state", "options", "context")}
    manifest = replace(Bundle.open().manifest, stages=specs_of(pipeline), **wiring)
    return record(manifest, TorchBackend(pipeline))


def test_every_program_on_an_emulated_gpu(pipeline, calls):
    assert {program for program, *_ in calls} >= {"live.rgb", "associate.live", "retrace", "associate.clip"}
    assert_replays(EmulatedBackend(pipeline), calls, 1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_program_on_a_gpu(pipeline, calls, precision):
    assert_replays(TorchCudaBackend(pipeline, precision), calls, 2e-2)


@pytest.mark.gpu
def test_the_detector_is_captured_in_fp16(pipeline):
    steps = pipeline.programs["detect.rgb"].steps[:2]
    pipeline = replace(pipeline, programs={"detect": Program(steps, (), steps[1].outputs[:2], captured=True)})
    backend, reference = TorchCudaBackend(pipeline, "fp16"), TorchBackend(pipeline)
    for seed in range(2):
        requests = [{"image": frame(seed, 20, 160)}, {"image": frame(seed + 2, 10, 80)}]
        for found, wanted in zip(
            backend.run("detect", requests), reference.run("detect", requests), strict=True
        ):
            for name in wanted:
                np.testing.assert_allclose(found[name], wanted[name], atol=0.03)


class HostTraffic(TorchDispatchMode):
    """Notes the operators that on a GPU would copy from the host or wait for the device."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if name in ("_local_scalar_dense", "nonzero") or (name == "lift_fresh" and args[0].ndim):
            self.found.add(name)
        return operator(*args, **(kwargs or {}))


def test_every_dense_stage_can_be_captured(pipeline):
    """On the meta device, a tensor that is made with no `device` is an error, as it is on a GPU."""
    faults = {}
    for name, stage in pipeline.stages.items():
        if hasattr(stage.module, "kernel"):
            continue
        sizes = {axis: 2 if axis == "batch" else min(pipeline.axes[axis].usual, 32) for axis in pipeline.axes}
        inputs = [
            torch.zeros([sizes.get(size, size) for size in spec.shape], dtype=getattr(torch, spec.dtype))
            for spec in stage.inputs
        ]
        with torch.no_grad():
            with HostTraffic() as traffic:
                stage.module.eval()(*inputs)
            state = {
                key: x.to("meta")
                for key, x in [*stage.module.named_parameters(), *stage.module.named_buffers()]
            }
            outputs = torch.func.functional_call(stage.module, state, tuple(x.to("meta") for x in inputs))
        if traffic.found or not all(output.is_meta for output in outputs):
            faults[name] = traffic.found
    assert not faults
