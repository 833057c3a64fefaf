"""Each family, tiny and with random weights, against `transformers`' own pipeline on a non-square frame."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from tests.cpp.recording import STREET, decode
from tubelet import Engine, TubeletError
from tubelet.detectors.opening import open_detector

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


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUBELET_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("family", ["detr", "rt_detr", "d_fine"])
def test_a_family_finds_what_its_pipeline_finds(family, tmp_path, monkeypatch):
    torch.manual_seed(0)
    config, processor = tiny(family)
    model, folder = transformers.AutoModelForObjectDetection.from_config(config).eval(), tmp_path / family
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    (image,) = decode(STREET, 1)
    expected = transformers.pipeline("object-detection", str(folder), device="cpu")(
        Image.fromarray(image), threshold=0
    )

    detector = open_detector(folder, None, (), None, 1, None)
    found = detector.find(image, image.shape[:2], 0)

    assert (detector.labels, detector.min_score) == (tuple(NAMES.values()), 0.9 if family == "detr" else 0.5)
    boxes = np.array([list(each["box"].values()) for each in expected]).clip(0, image.shape[1::-1] * 2)
    assert len(found.scores) == 12
    swapped = detector.find(image[..., ::-1], image.shape[:2], 0)
    assert abs(swapped.boxes - found.boxes).max() > 2, "these weights would not notice wrong pixels"
    # The pipeline may give a box several classes, where we take the best. Its boxes are whole pixels.
    for box, score, class_id in list(zip(found.boxes, found.scores, found.class_ids, strict=True))[:4]:
        near = [each for each, other in zip(expected, boxes, strict=True) if abs(other - box).max() < 2]
        assert any(e["label"] == NAMES[class_id] and abs(e["score"] - score) < 5e-3 for e in near)
    monkeypatch.setattr(
        "tubelet.detectors.hugging_face.convert", None
    )  # the second time it comes from the cache
    assert open_detector(folder, None, (), None, 1, None).labels == detector.labels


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
