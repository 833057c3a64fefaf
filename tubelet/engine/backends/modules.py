"""A bundle's stages as PyTorch modules."""

from collections.abc import Callable
from dataclasses import replace

from torch import nn

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.manifest import Kernel, StageSpec
from tubelet.errors import TubeletError
from tubelet.models.detr.checkpoint import load_detr
from tubelet.models.fast import pipeline as fast
from tubelet.models.paper.networks import load_paper
from tubelet.models.paper.pipeline import pipeline as paper_pipeline
from tubelet.models.pipeline import Pipeline


class _Deferred(nn.Module):
    """Holds a module's place until a program needs it: runs with no detector must not fetch one."""

    def __init__(self, make: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.make = make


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
    return replace(built, programs={**bundle.manifest.programs, **built.programs})  # with the host's own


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
    for name, child in module.named_children():
        setattr(module, name, loaded(child))
    return module.eval()
