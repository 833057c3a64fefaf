"""Writes the graphs of a detector's stages."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import checksum
from tubelet.bundles.manifest import DetectorModel, GraphPrecision, Kernel, StageSpec
from tubelet.bundles.program import Axis, TensorSpec
from tubelet.bundles.sizing import Canvas
from tubelet.detectors import wiring
from tubelet.detectors.decode_graph import decode_graph
from tubelet.detectors.description import Description
from tubelet.detectors.model_graph import as_stage, half_precision, own_precision
from tubelet.detectors.names import distinct
from tubelet.detectors.onnx_file import OnnxFile
from tubelet.detectors.resize_graph import resize_graph
from tubelet.detectors.wiring import DetectorStages

HEIGHT, WIDTH, ROWS = "detector_height", "detector_width", "detector_rows"
MOST_OWN_ROWS = 10_000  # of a graph that does its own NMS, and gives as many rows as it finds


def write_resizing(canvas: Canvas, folder: Path) -> DetectorStages:
    stages = {}
    outputs = (wiring.PIXELS, wiring.PLACEMENT) if canvas.place else (wiring.PIXELS,)
    for format in wiring.FORMATS:
        name, kernel = wiring.resize_stage(format), Kernel("resize", canvas.settings(format))
        graphs = _saved(folder, name, {"fp32": resize_graph(canvas, format)})
        stages[name] = StageSpec((wiring.image_spec(format),), outputs, graphs, kernel)
    return DetectorStages(stages, _checksums(folder), {})


def write_model(bundle: Bundle, file: OnnxFile, description: Description, folder: Path) -> DetectorStages:
    canvas = description.canvas
    model, sources = file.load()
    raw, axes = _outputs(file, description, model)
    pixels = TensorSpec(
        wiring.PIXELS, "float32", ("batch" if file.batches else 1, 3, *(canvas.size or (HEIGHT, WIDTH)))
    )
    as_stage(model, pixels, description.outputs, raw)
    precision = own_precision(model)
    stages = write_resizing(canvas, folder).stages
    half = half_precision(model) if precision == "fp32" else None
    graphs = _saved(folder, wiring.MODEL, {"fp32": model, "fp16": half} if half else {"fp32": model})
    stages[wiring.MODEL] = StageSpec((pixels,), tuple(spec.name for spec in raw), graphs, heavy=True)

    inputs = (*raw, *[TensorSpec(wiring.PLACEMENT, "float32", ("batch", 4))] * bool(canvas.place))
    rows = raw[0].shape[2 if description.decoder == "cells" else 1]
    decode = decode_graph(description, inputs, rows if isinstance(rows, int) else None)
    stages[wiring.DECODE] = StageSpec(
        inputs, wiring.DETECTIONS, _saved(folder, wiring.DECODE, {"fp32": decode})
    )
    if description.nms:
        stages |= _own_nms(bundle, description.nms, folder)
    return DetectorStages(
        stages,
        _checksums(folder),
        axes,
        distinct(description.names),
        description.policy,
        DetectorModel(Path(file.name).name, description.layout, precision),
        {path.relative_to(file.path.parent).as_posix(): checksum(path) for path in sources},
    )


def _outputs(
    file: OnnxFile, description: Description, model: onnx.ModelProto
) -> tuple[list[TensorSpec], dict[str, Axis]]:
    """The model's outputs, and the axes that they and its input take."""
    canvas, axes = description.canvas, {}
    shapes = [[*file.outputs[name].shape[1:]] for name in description.outputs]
    along = 1 if description.decoder == "cells" else 0
    counts = [shapes[0][along]]
    if not canvas.size:
        least, usual, most = (
            canvas.placement(*size).canvas for size in ((1, 8192), (4608, 8192), (8192, 8192))
        )
        longest = max(*usual, *most)
        axes = {HEIGHT: Axis(least[0], usual[0], longest), WIDTH: Axis(least[0], usual[1], longest)}
        if not description.fractions:  # a transformer has as many queries at any size
            sizes = (least[0],) * 2, usual, (longest,) * 2
            counts = [file.run(1, size)[description.outputs[0]].shape[1 + along] for size in sizes]
    stated = next(value for value in model.graph.output if value.name == description.outputs[0])
    dims = stated.type.tensor_type.shape.dim
    if description.decoder == "corners" and not (len(dims) == 3 and dims[1].dim_value):
        axes[ROWS] = Axis(0, max(counts), max(*counts, MOST_OWN_ROWS))
    elif len(set(counts)) > 1:
        axes[ROWS] = Axis(*sorted(counts))
    specs = []
    for i, shape in enumerate(shapes):
        named = (ROWS if axis == along and ROWS in axes else size for axis, size in enumerate(shape))
        specs.append(TensorSpec(f"detector_output_{i}", "float32", ("batch", *named)))
    return specs, axes


def _own_nms(bundle: Bundle, threshold: float, folder: Path) -> dict[str, StageSpec]:
    """The bundle's NMS stage at a lower threshold, if this is one."""
    name = wiring.nms_stage(bundle.manifest)
    stage = bundle.manifest.stages[name]
    assert stage.kernel
    if threshold >= stage.kernel.settings["threshold"]:
        return {}
    model = onnx.load(bundle.graph(name, "fp32"))
    (node,) = (node for node in model.graph.node if node.op_type == "NonMaxSuppression")
    (limit,) = (tensor for tensor in model.graph.initializer if tensor.name == node.input[3])
    limit.CopyFrom(numpy_helper.from_array(np.array([threshold], np.float32), limit.name))
    graphs = _saved(folder, wiring.NMS, {"fp32": model})
    return {wiring.NMS: replace(stage, graphs=graphs, kernel=Kernel("nms", {"threshold": threshold}))}


def _saved(
    folder: Path, stage: str, models: dict[GraphPrecision, onnx.ModelProto]
) -> dict[GraphPrecision, str]:
    graphs = {precision: f"{stage}.{precision}.onnx" for precision in models}
    for precision, model in models.items():
        (folder / graphs[precision]).write_bytes(model.SerializeToString())
    return graphs


def _checksums(folder: Path) -> dict[str, str]:
    return {path.name: checksum(path) for path in sorted(folder.glob("*.onnx"))}
