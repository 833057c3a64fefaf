"""Each family, tiny and with random weights, against `transformers`' own pipeline on a non-square frame."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from tests.cpp.recording import STREET, decode
from tests.detectors.models import decoded
from tubelet import Engine, TubeletError
from tubelet.bundles.bundle import Bundle
from tubelet.detectors.opening import with_detector
from tubelet.detectors.policies import POLICIES

NAMES = {0: "fish", 1: "crab", 2: "car"}
SMALL = {
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "d_model": 32,
}
REAL_TIME = {
    **SMALL,
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [12, 16, 20],
    "decoder_in_channels": [32, 32, 32],
    "initializer_range": 0.2,
}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 12, 16, 20], "depths": [1] * 4, "layer_type": "basic"}


def tiny(family):
    shared = {"id2label": NAMES, "num_queries": 12}
    if family == "detr":
        backbone = transformers.ResNetConfig(**STAGES, out_features=["stage4"])
        config = transformers.DetrConfig(backbone_config=backbone, init_std=0.25, **SMALL, **shared)
        return config, transformers.DetrImageProcessor(size={"shortest_edge": 144, "longest_edge": 400})
    backbone = transformers.RTDetrResNetConfig(**STAGES, out_indices=[2, 3, 4])
    kind = {"rt_detr": transformers.RTDetrConfig, "d_fine": transformers.DFineConfig}[family]
    more = {"depth_mult": 0.34, "decoder_layers": 2} if family == "d_fine" else {}
    processor = transformers.RTDetrImageProcessor(size={"height": 128, "width": 160})
    return kind(backbone_config=backbone, **(REAL_TIME | more), **shared), processor


def saved(folder, family, **processing):
    torch.manual_seed(0)
    config, processor = tiny(family)
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    model.save_pretrained(folder)
    processor = type(processor)(**processing) if processing else processor
    processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize("family", ["detr", "rt_detr", "d_fine"])
def test_a_family_finds_what_its_pipeline_finds(family, tmp_path, monkeypatch):
    folder, (image,) = tmp_path / family, decode(STREET, 1)
    saved(folder, family)
    expected = transformers.pipeline("object-detection", str(folder), device="cpu")(
        Image.fromarray(image), threshold=0
    )

    bundle, _ = with_detector(Bundle.open(), folder)
    found = decoded(bundle, image)

    assert bundle.manifest.labels == tuple(NAMES.values())
    assert bundle.manifest.policy == POLICIES["detr" if family == "detr" else "rt-detr"]
    assert bundle.manifest.stages["detect"].inputs[0].shape[0] == "batch"
    boxes = np.array([list(each["box"].values()) for each in expected]).clip(0, image.shape[1::-1] * 2)
    assert len(found[1]) == 12
    swapped = decoded(bundle, image[..., ::-1])
    assert abs(swapped[0] - found[0]).max() > 2, "these weights would not notice wrong pixels"
    # The pipeline may give a box several classes, where we take the best. Its boxes are whole pixels.
    for box, score, label in list(zip(*found, strict=True))[:4]:
        near = [each for each, other in zip(expected, boxes, strict=True) if abs(other - box).max() < 2]
        assert any(e["label"] == label and abs(e["score"] - score) < 5e-3 for e in near)
    assert decoded(bundle, image, "fp16")[1] == pytest.approx(found[1], abs=0.05)
    monkeypatch.setattr("tubelet.detectors.hugging_face.convert", None)  # now it comes from the cache
    assert with_detector(Bundle.open(), folder)[0].manifest == bundle.manifest


def test_a_padded_models_boxes_are_fractions_of_the_padded_square(tmp_path):
    square, (image,) = {"height": 192, "width": 192}, decode(STREET, 1)
    sizes = {"size": {"max_height": 192, "max_width": 192}, "do_pad": True, "pad_size": square}
    model, processor = saved(tmp_path / "model", "detr", **sizes)
    with torch.no_grad():
        raw = model(**processor(images=Image.fromarray(image), return_tensors="pt"))
    side = max(image.shape)
    (expected,) = processor.post_process_object_detection(raw, 0, [(side, side)])
    order = expected["scores"].argsort(descending=True)

    boxes, scores, _ = decoded(with_detector(Bundle.open(), tmp_path / "model")[0], image)

    assert scores == pytest.approx(expected["scores"][order].numpy(), abs=5e-3)
    assert boxes[0] == pytest.approx(
        expected["boxes"][order[0]].numpy().clip(0, image.shape[1::-1] * 2), abs=2
    )


def test_other_models_and_pickled_weights_are_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(TubeletError, match="is a bert model; give one of detr"):
        Engine(backend="cpu", detector=tmp_path)
    for part in tiny("rt_detr"):
        part.save_pretrained(tmp_path)
    torch.save({}, tmp_path / "pytorch_model.bin")
    with pytest.raises(TubeletError, match=r"cannot be loaded .*model\.safetensors"):
        Engine(backend="cpu", detector=tmp_path)


def test_a_checkpoint_without_its_heads_is_refused(tmp_path):
    config, processor = tiny("detr")
    transformers.DetrModel(config).save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    with pytest.raises(TubeletError, match=r"lacks \d+ of its weights, such as bbox_predictor"):
        Engine(backend="cpu", detector=tmp_path)
