"""A bundle's stages as PyTorch modules."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import Kernel, StageSpec
from tubelet.bundles.sessions import open_session
from tubelet.detectors.wiring import MODEL
from tubelet.errors import TubeletError
from tubelet.models.boxes import Decode
from tubelet.models.detr.checkpoint import load_detr
from tubelet.models.fast import pipeline as fast
from tubelet.models.nms import Nms
from tubelet.models.paper.networks import load_paper
from tubelet.models.paper.pipeline import pipeline as paper_pipeline
from tubelet.models.pipeline import Pipeline, Stage
from tubelet.models.pooling import BilinearPool, MaxPool
from tubelet.models.resize import Resize

# A stage with a kernel has no weights, so the manifest holds all of it.
KERNEL_MODULES: dict[str, Callable[..., nn.Module]] = {
    "bilinear_pool": BilinearPool,
    "decode": Decode,
    "max_pool": MaxPool,
    "nms": Nms,
    "resize": Resize,
}


class _Deferred(nn.Module):
    """Holds a module's place until a program needs it: runs with no detector must not fetch one."""

    def __init__(self, make: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.make = make


class GraphModule(nn.Module):
    """A stage that is only an ONNX graph, such as a user's detector. ONNX Runtime runs it, on the CPU."""

    def __init__(self, bundle: Bundle, stage: str) -> None:
        super().__init__()
        self.graph, self._heavy = partial(bundle.graph, stage), bundle.manifest.stages[stage].heavy

    @cached_property
    def session(self) -> Any:
        return open_session(self.graph("fp32"), threads=torch.get_num_threads() if self._heavy else 1)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        feed = {spec.name: x.cpu().numpy() for spec, x in zip(self.session.get_inputs(), inputs, strict=True)}
        return tuple(torch.from_numpy(y).to(inputs[0].device) for y in self.session.run(None, feed))


def pipeline_of(bundle: Bundle) -> Pipeline:
    """Pass each of its modules through `loaded` before calling it."""
    if bundle.manifest.preset == "paper":
        return paper_pipeline(load_paper(bundle.weights))
    if bundle.manifest.preset != "fast":
        raise TubeletError(
            f"{bundle.folder}: no modules for preset {bundle.manifest.preset!r}; choose another back end"
        )
    networks = fast.load_networks(bundle.weights)
    built = fast.pipeline(networks.settings, networks, _Deferred(lambda: load_detr(bundle.detector_weights)))
    manifest = bundle.manifest
    same = built.state == manifest.state  # or its graphs are an earlier release's, which has left no modules
    stages = {}
    for name, spec in manifest.stages.items():
        if spec.kernel:
            module = KERNEL_MODULES[spec.kernel.kind](**spec.kernel.settings)
        elif same and name in built.stages and not (name == MODEL and manifest.detector_model):
            module = built.stages[name].module
        else:
            module = GraphModule(bundle, name)
        stages[name] = Stage(module, spec.inputs, spec.outputs, spec.heavy, spec.rowwise)
    graphs = {name for name, stage in stages.items() if isinstance(stage.module, GraphModule)}
    programs = {
        name: replace(each, captured=each.captured and graphs.isdisjoint(step.stage for step in each.steps))
        for name, each in manifest.programs.items()
    }
    return replace(built, stages=stages, programs=programs, axes=manifest.axes, state=manifest.state)


def specs_of(pipeline: Pipeline) -> dict[str, StageSpec]:
    """The stages as a manifest would list them, but with no graphs."""
    specs = {}
    for name, stage in pipeline.stages.items():
        kernel = getattr(stage.module, "kernel", None)
        specs[name] = StageSpec(
            stage.inputs, stage.outputs, {}, kernel and Kernel(*kernel), heavy=stage.heavy
        )
    return specs


def loaded(module: nn.Module) -> nn.Module:
    """The module, ready for inference, with whatever was deferred in it now in place."""
    if isinstance(module, _Deferred):
        return module.make().eval()
    if isinstance(module, GraphModule):
        module.session  # noqa: B018 (opens it)
    for name, child in module.named_children():
        setattr(module, name, loaded(child))
    return module.eval()
