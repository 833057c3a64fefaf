"""Converts a Hugging Face detector to ONNX, with its preprocessing, score function and labels."""

import io
import json
import logging
import os
import warnings
from dataclasses import asdict, replace
from typing import Any

from tubelet.bundles.download import explained, http_status, hub_settings
from tubelet.detectors.layouts import CONVERTED, Converted, Processor
from tubelet.errors import TubeletError

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault(
    "DISABLE_SAFETENSORS_CONVERSION", "1"
)  # or a load could ask the Hub to open a pull request

try:
    import onnx
    import torch
    import transformers
except ImportError as error:
    raise TubeletError(
        f"a Hugging Face detector needs {error.name} for its first run; "
        'in a clone of Tubelet, run: pip install ".[hf]"'
    ) from None

SOFTMAX_FAMILIES = ("detr",)
FAMILIES = (*SOFTMAX_FAMILIES, "rt_detr", "rt_detr_v2", "d_fine")
STRIDE, OPSET = 32, 18

logger = logging.getLogger(__name__)


class _Raw(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, masked: bool) -> None:
        """masked: tell the model which pixels are padding, which alone are rows and columns of zeros."""
        super().__init__()
        self.model, self.masked = model, masked

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mask = None
        if self.masked:
            seen = pixels.abs().sum(1)
            mask = ((seen.sum(1, keepdim=True) > 0) & (seen.sum(2, keepdim=True) > 0)).long()
        found = self.model(pixel_values=pixels, pixel_mask=mask)
        return found.logits, found.pred_boxes


def convert(name: str, size: int | None = None) -> bytes:
    """name: on the Hub, or a folder; size: the input's longer side, in place of the model's own."""
    config = _load(transformers.AutoConfig, name)
    if config.model_type not in FAMILIES:
        raise TubeletError(
            f"{name}: is a {config.model_type} model; give one of {', '.join(FAMILIES)}, "
            "or wrap it in a callable in Python"
        )
    logger.warning("%s: converting it to ONNX, which is done once", name)
    softmax = config.model_type in SOFTMAX_FAMILIES
    canvas = _processor(name, _load(transformers.AutoImageProcessor, name), softmax, size)
    config.anchor_image_size = config.eval_size = None  # or anchors are made for the size it was trained at
    options = {
        "config": config,
        "attn_implementation": "eager",
        "dtype": torch.float32,
        "use_safetensors": True,
    }
    model, report = _load(transformers.AutoModelForObjectDetection, name, output_loading_info=True, **options)
    if missing := sorted(report["missing_keys"]):  # they would be random
        raise TubeletError(
            f"{name}: lacks {len(missing)} of its weights, such as {missing[0]}; "
            "give a checkpoint that was trained for detection"
        )
    graph = _trace(model, canvas, softmax and bool(canvas.limits))
    graph.metadata_props.add(key=CONVERTED, value=json.dumps(asdict(Converted(canvas, softmax))))
    graph.metadata_props.add(key="names", value=repr(config.id2label))
    return graph.SerializeToString()


def _trace(model: torch.nn.Module, canvas: Processor, masked: bool) -> onnx.ModelProto:
    """With the tracing exporter, which takes seconds on these models where `torch.export` takes minutes."""
    sample, file = torch.ones(2, 3, *((200, 300) if canvas.step else canvas.size)), io.BytesIO()
    sample[0, :, :, -STRIDE:] = 0  # or a mask that hides nothing may be left out of the trace
    free = {2: "height", 3: "width"} if canvas.step else {}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Raw(model, masked).eval(),
            (sample,),
            file,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={"pixels": {0: "batch", **free}, "logits": {0: "batch"}, "pred_boxes": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _load(kind: Any, name: str, **options: Any) -> Any:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # or it prints a table of unused weights
    try:
        with hub_settings():
            return kind.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the Hub's, safetensors' and transformers' errors have no narrower base
        if http_status(error):
            raise TubeletError(
                "{}: cannot be downloaded ({}); {}".format(name, *explained(error, "HF_TOKEN"))
            ) from None
        cause = (str(error).strip() or repr(error)).splitlines()[0][:200]
        raise TubeletError(
            f"{name}: cannot be loaded ({cause}); check the name and the network, and that it has "
            "config.json, preprocessor_config.json and model.safetensors"
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)


def _processor(name: str, processor: Any, free: bool, size: int | None) -> Processor:
    """free: whether the model's graph takes any size."""
    gain = 255 * processor.rescale_factor if processor.do_rescale else 255
    mean, std = (
        (processor.image_mean, processor.image_std) if processor.do_normalize else ((0,) * 3, (1,) * 3)
    )
    mean, std = (tuple(value / gain for value in values) for values in (mean, std))
    given = {key: value for key, value in dict(processor.size).items() if value}
    pad = dict(processor.pad_size) if processor.do_pad and processor.pad_size else None
    padded = pad and (pad["height"], pad["width"])
    long = given.get("longest_edge") or max(given.values())
    sides = given.get("shortest_edge") or min(given.values()), long
    if "height" in given:
        found = Processor("stretch", (given["height"], given["width"]), 0, mean, std)
        if padded and padded != found.size:
            raise TubeletError(
                f"{name}: its processor stretches and then pads; wrap it in a callable in Python"
            )
    elif free and not padded:
        found = Processor("corner", sides, 1, mean, std)
    else:  # it was trained to give boxes as fractions of the padded input
        whole = padded or (given.get("max_height", long), given.get("max_width", long))
        found = Processor("corner", whole, 0, mean, std, sides)
    scale, step = (size or max(found.size)) / max(found.size), 1 if free else STRIDE
    return replace(
        found,
        size=tuple(max(1, round(side * scale / step)) * step for side in found.size),
        limits=tuple(round(side * scale) for side in found.limits),
    )
