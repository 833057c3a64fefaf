import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from tubelet.bundles.cache import fetch
from tubelet.bundles.download import hub_settings
from tubelet.detectors.detr import DETR_R50
from tubelet.models.detr.checkpoint import load_detr
from tubelet.models.detr.network import LABELS, Detr


@pytest.fixture(scope="module")
def detr():
    return load_detr(fetch(DETR_R50))


def blobs(height, width):
    coarse = torch.randn(1, 3, 6, 9, generator=torch.Generator().manual_seed(0))
    return F.interpolate(coarse, (height, width), mode="bicubic")


@torch.no_grad()
def test_agrees_with_transformers_on_a_non_square_frame(detr, tmp_path):
    import transformers
    from huggingface_hub import hf_hub_download

    with hub_settings():
        published = Path(hf_hub_download(DETR_R50.name, "config.json", revision=DETR_R50.revision))
    config = json.loads(published.read_text())
    (tmp_path / "config.json").write_text(json.dumps({**config, "use_pretrained_backbone": False}))
    (tmp_path / "model.safetensors").symlink_to(fetch(DETR_R50))
    theirs = transformers.DetrForObjectDetection.from_pretrained(tmp_path).eval()
    pixels = blobs(203, 331)
    expected = theirs(pixels)

    boxes, scores, class_ids = detr(pixels)

    centre, side = expected.pred_boxes.split(2, -1)
    corners = torch.cat([centre - side / 2, centre + side / 2], -1).clamp(0, 1)
    torch.testing.assert_close(boxes, corners, atol=2e-4, rtol=0)
    ids = [config["label2id"][label] for label in LABELS]
    best = expected.logits.softmax(-1)[..., ids].max(-1)
    torch.testing.assert_close(scores, best.values, atol=2e-4, rtol=0)
    assert torch.equal(class_ids, best.indices)
    assert len(set(LABELS)) == 80


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_random_weights_in_fp16_give_finite_fp32_outputs(dtype):
    boxes, scores, class_ids = Detr().half()(blobs(33, 47).to(dtype))
    assert (boxes.dtype, scores.dtype, class_ids.dtype) == (torch.float32, torch.float32, torch.int64)
    assert boxes.shape == (1, 100, 4)
    assert boxes.isfinite().all() and scores.isfinite().all()


@pytest.mark.parametrize("size", [(32, 48), (33, 47)])
def test_the_gpu_stem_is_the_same_convolution(detr, monkeypatch, size):
    monkeypatch.setattr(torch, "cudnn_convolution_relu", lambda *arguments: F.conv2d(*arguments).relu())
    pixels = blobs(*size)
    stem = detr.trunk._stem_on_tensor_cores(pixels)
    torch.testing.assert_close(stem, detr.trunk.conv1(pixels), atol=1e-4, rtol=0)


@pytest.mark.gpu
def test_fp16_on_a_gpu_agrees_with_the_cpu():
    torch.manual_seed(0)
    detr, pixels = Detr(), blobs(203, 331).repeat(2, 1, 1, 1)
    features, (boxes, scores, _) = detr.trunk(pixels), detr(pixels)
    detr.half().cuda()
    torch.testing.assert_close(detr.trunk(pixels.cuda()).float().cpu(), features, atol=2e-3, rtol=2e-2)
    fast_boxes, fast_scores, _ = detr(pixels.cuda())
    torch.testing.assert_close((fast_boxes.cpu(), fast_scores.cpu()), (boxes, scores), atol=5e-3, rtol=0)
