"""Measures the ranges of DETR's activations: `python -m tubelet.export.calibrate PICTURES`."""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
import onnx
import torch

from tubelet.bundles.cache import fetch
from tubelet.bundles.program import Axis, TensorSpec
from tubelet.bundles.sessions import open_session
from tubelet.detectors.detr import DETR_R50
from tubelet.export.graph import export_graph
from tubelet.export.quantise import RANGES, trunk_tensors
from tubelet.models.detr.checkpoint import load_detr
from tubelet.models.pipeline import Stage
from tubelet.models.resize import Resize

BINS = 4096


def detector_pixels(picture: Path) -> np.ndarray:
    """A picture as DETR takes it: (1, 3, H, W)."""
    with av.open(f"file:{picture}") as container:
        image = next(container.decode(video=0)).to_ndarray(format="rgb24")
    rule = DETR_R50.preprocessing
    resize = Resize("rgb", short=rule.short_side, long=rule.long_side, mean=rule.mean, std=rule.std)
    return resize(torch.from_numpy(image)[None])[0].numpy()


def measure_ranges(model: onnx.ModelProto, pictures: Sequence[Path]) -> dict[str, list[float]]:
    """For each of `trunk_tensors`, the range whose 8-bit grid has the least squared error."""
    low: dict[str, float] = {}
    high: dict[str, float] = {}
    for label, values in _activations(model, pictures):
        low[label] = min(low.get(label, 0), float(values.min()))
        high[label] = max(high.get(label, 0), float(values.max()))
    counts = {label: np.zeros(BINS) for label in low}
    for label, values in _activations(model, pictures):
        counts[label] += torch.histc(torch.from_numpy(values), BINS, low[label], high[label]).numpy()
    return {label: _best_range(counts[label], low[label], high[label]) for label in low}


def _activations(model: onnx.ModelProto, pictures: Sequence[Path]) -> Iterator[tuple[str, np.ndarray]]:
    tensors = trunk_tensors(model)
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors.values())
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(probed, Path(folder) / "probed.onnx")
        session = open_session(Path(folder) / "probed.onnx", threads=0)
    for picture in pictures:
        values = session.run(list(tensors.values()), {"pixels": detector_pixels(picture)})
        yield from zip(tensors, values, strict=True)


def _best_range(counts: np.ndarray, low: float, high: float) -> list[float]:
    values = np.linspace(low, high, 2 * BINS + 1)[1::2]
    if low == 0:
        counts[0] = 0  # a ReLU's zeros are exact on any grid
    shares = np.linspace(0.1, 1, 91)

    def error(ends: tuple[float, float]) -> float:
        clipped = values - values.clip(*ends)
        return counts @ (clipped**2 + ((ends[1] - ends[0]) / 255) ** 2 / 12)

    best_high = min(shares * high, key=lambda end: error((low, end)))
    best_low = min(shares * low, key=lambda end: error((end, best_high)))
    return [float(f"{end:.5g}") for end in (best_low, best_high)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of .jpg files that are not used for measuring")
    parser.add_argument("--count", type=int, default=32, help="how many of them to use")
    args = parser.parse_args()
    pictures = sorted(args.pictures.glob("*.jpg"))[: args.count]
    if not pictures:
        parser.error(f"{args.pictures} holds no .jpg files")
    pixels = TensorSpec("pixels", "float32", (1, 3, "height", "width"))
    stage = Stage(load_detr(fetch(DETR_R50)), (pixels,), ("boxes", "scores", "class_ids"))
    side = Axis(64, 800, 1333)
    ranges = measure_ranges(export_graph(stage, {"height": side, "width": side}), pictures)
    lines = ",\n".join(f" {json.dumps(label)}: {ends}" for label, ends in ranges.items())
    RANGES.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
