"""Seeded inputs, awkward ones among them, for the references, their graphs and the kernels."""

import torch

WIDTH, HEIGHT = 96, 64
BOX_CASES = ["none", "one", "thousand", "outside", "inverted", "sub-pixel", "halves", "nan"]
NORMALISATION = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
LEVELS = [[16, 24, 4], [8, 12, 8], [4, 6, 16]]
CELLS = sum(height * width for height, width, _ in LEVELS)


def boxes_of(case):
    """(B, N, 4) in a frame of WIDTH by HEIGHT. Seeds PyTorch, so what is drawn next repeats too."""
    torch.manual_seed(BOX_CASES.index(case))
    shape = {"none": (2, 0), "one": (1, 1), "thousand": (1, 1000)}.get(case, (3, 37))
    extent = torch.tensor([WIDTH, HEIGHT])
    corner, side = torch.rand(*shape, 2) * extent, torch.rand(*shape, 2) * extent * 0.6
    if case == "outside":
        corner, side = corner * 3 - extent, side * 3
    elif case == "inverted":
        side = side - extent * 0.3
    elif case == "sub-pixel":
        side = side * 0.01
    boxes = torch.cat([corner, corner + side], -1)
    if case == "halves":
        boxes = (boxes / 2).round() * 2 - 10
    elif case == "nan":
        for value in (torch.nan, torch.inf, -torch.inf, 1e30):
            boxes[torch.rand(boxes.shape) < 0.03] = value
    return boxes


def bilinear_inputs(case, channels, each=2):
    boxes = boxes_of(case)
    batch, rows = boxes.shape[:2]
    boxes = torch.stack([boxes + 3 * k for k in range(each)], 2)
    return torch.randn(batch, CELLS, channels), boxes, torch.randint(-1, len(LEVELS) + 1, (batch, rows))


def max_inputs(case, channels):
    boxes = boxes_of(case)
    features = torch.randn(len(boxes), HEIGHT // 4, WIDTH // 4, channels)
    if case == "nan":
        features[torch.rand(features.shape) < 0.1] = torch.nan
    return features, boxes


def decode_inputs(case, each):
    anchors = boxes_of(case)
    movements = torch.randn(*anchors.shape[:2], each, 4)
    movements[:, ::5] *= 100
    if case == "nan":
        movements[torch.rand(movements.shape) < 0.05] = torch.nan
    return anchors, movements, torch.tensor([WIDTH, HEIGHT]) + torch.rand(len(anchors), 2) * 20


def nms_inputs(case):
    boxes = boxes_of(case)
    scores = torch.randint(1, 30, boxes.shape[:2]) / 30  # with many ties
    if case == "nan":
        scores[torch.rand(scores.shape) < 0.1] = torch.nan
    return boxes, scores, torch.randint(0, 2, scores.shape) << 40


def frames_of(format, batch, height, width):
    torch.manual_seed(0)
    shape = {"grey": (height, width), "nv12": (height * 3 // 2, width)}.get(format, (height, width, 3))
    return torch.randint(0, 256, (batch, *shape), dtype=torch.uint8)


CANVASES = [
    {"size": (24, 37)},
    {"short": 40, "long": 66},
    {"size": (24, 37), "place": "corner", "bgr": True, "antialias": True},
    {"long": 50, "place": "centre", "step": 8, "least": 16, "enlarge": False},
]
