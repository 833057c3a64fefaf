"""ONNX files in each maker's layout. Each really looks at its input, so wrong pixels give wrong answers.

It finds the picture's one red patch, but only if the colours are as its maker documents them.
"""

import warnings

import numpy as np
import onnx
import torch
from torch import nn

from tubelet.bundles.sessions import open_session
from tubelet.detectors.wiring import DETECTIONS
from tubelet.engine.backends.cpu import UNSATURATED

RED = 200, 30, 60
IMAGENET = (np.array(RED) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
SCORE = 0.72
# Each kind of graph, and the `layout` that must be given with it.
LAYOUTS = {
    "yolo": None,
    "nms": None,
    "yolov5": None,
    "yolov6": None,
    "yolox": None,
    "yolox_decoded": "yolox",
    "rtdetr": None,
    "rtdetr_scores": None,
    "rfdetr": "rf-detr-spare-last",
    "rfdetr_first": "rf-detr-spare-first",
}


def picture(box, width=400, height=180):
    image = np.full((height, width, 3), 90, np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = RED
    return image


class RedFinder(nn.Module):
    """The patch is always of the last class."""

    def __init__(self, layout, classes, colour=None):
        super().__init__()
        self.layout, self.classes = layout, classes
        known = {"yolox": np.array(RED[::-1]), "rfdetr": IMAGENET}
        colour = known.get(layout.split("_")[0], np.array(RED) / 255) if colour is None else colour
        # Two wide layers, for FP16 and INT8 to work on: each channel's distance from red, then their sum.
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Conv2d(8, 8, 1, bias=False))
        signs = torch.cat([torch.eye(3), -torch.eye(3), torch.zeros(2, 3)]) / np.abs(colour).max()
        self.layers[0].weight.data = signs[..., None, None]
        self.layers[0].bias.data = -signs @ torch.tensor(colour, dtype=torch.float32)
        self.layers[2].weight.data.fill_(1)

    def forward(self, x):
        red = (self.layers(x)[:, 0] < 0.3).float()
        lines = red.amax(1), red.amax(2)
        side = torch.stack([seen.sum(1) for seen in lines], 1)[:, None]
        places = [(seen * (torch.arange(seen.shape[1]) + 0.5)).sum(1) for seen in lines]
        side = side.clamp(min=1)
        centre, score = torch.stack(places, 1)[:, None] / side, red.amax((1, 2))[:, None, None] * SCORE
        last, box = torch.eye(self.classes)[-1], torch.cat([centre, side], 2)
        class_id = score * 0 + (self.classes - 1)
        if self.layout == "nms":  # (B, 300, 6), padded with zeros
            row = torch.cat([centre - side / 2, centre + side / 2, score, class_id], 2)
            return row * (torch.arange(300) == 0).float()[:, None]
        if self.layout.startswith(("rtdetr", "rfdetr")):
            box = box / torch.tensor([x.shape[3], x.shape[2]] * 2)
            if self.layout.startswith("rtdetr"):
                return torch.cat(
                    [box, score, class_id] if self.layout == "rtdetr" else [box, score * last], 2
                )
            slots = [(score * last).clamp(min=1e-4), score * 0 + 0.99]
            odds = torch.cat(slots[::-1] if self.layout == "rfdetr_first" else slots, 2)
            return box, (odds / (1 - odds)).log()
        levels = [x[:, 0, ::stride, ::stride].flatten(1) * 0 for stride in (8, 16, 32)]
        # Two cells of the stride-16 level see it, as neighbours do: the second a little less surely.
        cells = torch.arange(levels[1].shape[1])
        at = levels[1] + (cells == 3).float() + 0.9 * (cells == 4).float()
        seen = torch.cat([levels[0], at, levels[2]], 1)[..., None]
        boxes, shown = box + 0 * seen, (seen > 0).float()
        if self.layout == "yolo":  # (B, 4 + classes, cells)
            return torch.cat([boxes, seen * score * last], 2).transpose(1, 2)
        if self.layout == "yolox":  # offsets from the cell and logarithms, in strides
            cell = torch.cat([3 + (seen < 1).float(), 0 * seen], 2)
            boxes = torch.cat([centre / 16 - cell, (side / 16).log() + 0 * seen], 2) * shown
        else:
            boxes = boxes * shown + (1 - shown) * torch.tensor([x.shape[3] - 8.0, 8, 8, 8])
        if self.layout == "yolov6":
            return torch.cat([boxes, 1 + 0 * seen, seen * score * last], 2)
        table = torch.cat([boxes, seen * score / 0.9, 0.9 * last + 0 * seen], 2)
        return torch.cat([table, table * 0, table * 0], 1) if self.layout == "yolov5" else table


def write_model(path, layout, classes=3, size=(160, 160), free=False, **metadata):
    """layout: one of `LAYOUTS`, or a module; free: it takes any batch and size."""
    module = RedFinder(layout, classes) if isinstance(layout, str) else layout
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (torch.zeros(1, 3, *size),),
            path,
            input_names=["images"],
            output_names=["dets", "labels"] if "rfdetr" in getattr(module, "layout", "") else ["output0"],
            dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}} if free else None,
            dynamo=False,
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def decoded(bundle, image, precision="fp32"):
    """What a detector gives for an RGB picture, before any filter: boxes in its pixels, scores and labels."""
    tensors = {"image": image[None]}
    programs = bundle.manifest.programs
    for step in programs["detect.rgb"].steps[: -len(programs["select"].steps)]:
        session = open_session(bundle.graph(step.stage, precision), settings=UNSATURATED)
        feed = {
            spec.name: tensors[name] for spec, name in zip(session.get_inputs(), step.inputs, strict=True)
        }
        tensors.update(zip(step.outputs, session.run(None, feed), strict=True))
    boxes, scores, classes = (tensors[name][0] for name in DETECTIONS)
    return boxes * (image.shape[1::-1] * 2), scores, np.array(bundle.manifest.labels)[classes]
