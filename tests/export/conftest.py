import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from tubelet.bundles.program import Axis, Program, Step, TensorSpec
from tubelet.detectors.detr import DETR_R50
from tubelet.detectors.policies import DETR_POLICY
from tubelet.export.writer import write_bundle
from tubelet.models.pipeline import Pipeline, Stage


class Dense(nn.Module):
    """One of everything that export rewrites."""

    def __init__(self):
        super().__init__()
        self.conv, self.batch_norm = nn.Conv2d(3, 64, 3, bias=False), nn.BatchNorm2d(64)
        self.mix, self.norm, self.box = nn.Linear(64, 256), nn.LayerNorm(256), nn.Linear(256, 4)
        self.batch_norm.running_var.uniform_(0.5, 2)

    def forward(self, image):
        x = self.batch_norm(self.conv(image.permute(0, 3, 1, 2) / 255)).relu().flatten(2).transpose(1, 2)
        x = self.norm(self.mix(x))
        return self.box(x), x.softmax(-1)


class Total(nn.Module):
    kernel = "nms", {"threshold": 0.5}

    def forward(self, total, boxes):
        return (total + boxes.sum(1),)


@pytest.fixture(scope="session")
def toy_pipeline():
    torch.manual_seed(0)
    image = TensorSpec("image", "uint8", ("batch", "height", "width", 3))
    total, boxes = (
        TensorSpec("total", "float32", ("batch", 4)),
        TensorSpec("boxes", "float32", ("batch", "rows", 4)),
    )
    steps = Step("dense", ("image",), ("boxes", "odds")), Step("total", ("total", "boxes"), ("total",))
    return Pipeline(
        {
            "dense": Stage(Dense().eval(), (image,), ("boxes", "odds"), heavy=True),
            "total": Stage(Total(), (total, boxes), ("total",)),
        },
        {"step": Program(steps, ("total",), ("boxes",))},
        {"batch": Axis(1, 1, 4), "height": Axis(4, 8, 64), "width": Axis(4, 8, 64), "rows": Axis(1, 8, 4096)},
        (total,),
    )


@pytest.fixture(scope="session")
def toy(toy_pipeline, tmp_path_factory):
    weights = tmp_path_factory.mktemp("run") / "weights.safetensors"
    save_file(toy_pipeline.stages["dense"].module.state_dict(), weights)
    folder = tmp_path_factory.mktemp("toy")
    return write_bundle(
        toy_pipeline,
        folder,
        preset="toy",
        settings={},
        labels=("thing",),
        weights=weights,
        detector=DETR_R50,
        policy=DETR_POLICY,
    )
