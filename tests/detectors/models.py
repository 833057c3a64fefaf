"""ONNX files in each maker's layout. Each really looks at its input, so wrong pixels give wrong answers.

It finds the picture's one red patch, but only if the colours are as its maker documents them.
"""

import warnings

import numpy as np
import onnx
import torch
from torch import nn

RED = 200, 30, 60
IMAGENET = (np.array(RED) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
SCORE = 0.72


def picture(box, width=400, height=180):
    image = np.full((height, width, 3), 90, np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = RED
    return image


class DetectionSource(nn.Module):
    def __init__(self, layout, classes):
        super().__init__()
        self.layout, self.classes = layout, classes
        colour = {"yolox": np.array(RED[::-1]), "rfdetr": IMAGENET}.get(
            layout.split("_")[0], np.array(RED) / 255
        )
        self.colour = torch.tensor(colour, dtype=torch.float32)[:, None, None]

    def forward(self, x):
        red = ((x[0] - self.colour).abs().amax(0) < 0.2 * self.colour.abs().max()).float()
        spans = [(seen.argmax().float(), seen.sum()) for seen in (red.amax(0), red.amax(1))]
        corner, side = (torch.stack(values) for values in zip(*spans, strict=True))
        centre, score = corner + side / 2, red.max() * SCORE
        last = torch.eye(self.classes)[-1]
        levels = [x[0, 0, ::stride, ::stride].flatten() * 0 for stride in (8, 16, 32)]
        # Two cells of the stride-16 level see it, as neighbours do: the second a little less surely.
        at = (torch.arange(levels[1].shape[0]) == 3).float() + 0.9 * (torch.arange(levels[1].shape[0]) == 4)
        seen = torch.cat([levels[0], at, levels[2]])[:, None]
        boxes = torch.cat([centre, side]) + 0 * seen
        if self.layout == "yolo":  # (1, 4 + classes, cells)
            return torch.cat([boxes, seen * score * last], 1).T[None]
        if self.layout == "nms":  # (1, 300, 6), padded with zeros
            row = torch.cat([corner, corner + side, score[None], torch.tensor([self.classes - 1.0])])
            return torch.cat([row[None], torch.zeros(299, 6)])[None]
        if self.layout == "rfdetr":  # the last logit is the background's
            extent = torch.tensor([x.shape[3], x.shape[2]] * 2)
            odds = torch.cat([(score * last).clamp(min=1e-4), torch.tensor([0.99])])
            return (torch.cat([centre, side]) / extent)[None, None], (odds / (1 - odds)).log()[None, None]
        if self.layout == "yolox":  # offsets from the cell and logarithms, in strides
            cell = torch.cat([(seen > 0) * (3 + (seen < 1)), 0 * seen], 1)
            boxes = torch.cat([centre / 16 - cell, (side / 16).clamp(min=0.01).log() + 0 * seen], 1) * (
                seen > 0
            )
        elif self.layout == "yolox_decoded":
            boxes = torch.where(seen > 0, boxes, torch.tensor([x.shape[3] - 8.0, 8, 8, 8]))
        table = torch.cat([boxes, seen * score / 0.9, 0.9 * last + 0 * seen], 1)
        return (torch.cat([table, table * 0, table * 0]) if self.layout == "yolov5" else table)[None]


def write_model(path, layout, classes=3, size=(160, 160), free=False, **metadata):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            DetectionSource(layout, classes) if isinstance(layout, str) else layout,
            (torch.zeros(1, 3, *size),),
            path,
            input_names=["images"],
            output_names=["dets", "labels"] if layout == "rfdetr" else ["output0"],
            dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}} if free else None,
            dynamo=False,
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path
