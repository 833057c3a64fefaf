from functools import cache

import numpy as np
import pytest

from tests.detectors.models import write_model
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import open_session
from tubelet.detectors.opening import with_detector
from tubelet.engine.backends import parity
from tubelet.engine.backends.parity import check_parity
from tubelet.errors import TubeletError


def runner(bundle, stage, precision, spoil=lambda output: output):
    session = open_session(bundle.graph(stage, precision))
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: [
        spoil(output) for output in session.run(None, dict(zip(names, inputs, strict=True)))
    ]


def test_the_trunks_rounding_passes_and_blank_output_does_not():
    bundle = Bundle.open()
    check_parity(bundle, "trunk", "fp16", runner(bundle, "trunk", "fp16"))
    with pytest.raises(TubeletError, match=r"on average\); choose precision fp32"):
        check_parity(bundle, "trunk", "fp16", runner(bundle, "trunk", "fp16", np.zeros_like))


@pytest.fixture(scope="module")
def detr():
    """A bundle that gives DETR small frames, and DETR's answer to the sample picture at each precision."""
    bundle, _ = with_detector(Bundle.open(), None, size=480)
    inputs = parity._picture_inputs(bundle, "detect")
    return bundle, cache(lambda precision: runner(bundle, "detect", precision)(*inputs))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_detrs_rounding_passes_in_any_order_of_rows(detr, precision):
    bundle, answer = detr
    check_parity(bundle, "detect", precision, lambda _: [column[:, ::-1] for column in answer(precision)])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda boxes, scores, classes: (boxes, scores, classes + 1), "lost"),
        (lambda boxes, scores, classes: (boxes + 0.1, scores, classes), "lost"),
        (lambda boxes, scores, classes: (boxes, scores * np.nan, classes), "lost"),
        (lambda boxes, scores, classes: (boxes, scores.clip(0.99), classes), "made up"),
    ],
)
def test_wrong_classes_boxes_and_scores_are_refused(detr, monkeypatch, spoil, message):
    bundle, answer = detr
    on_cpu = parity._on_cpu  # DETR need not run again
    monkeypatch.setattr(
        parity, "_on_cpu", lambda *given: answer("fp32") if given[1] == "detect" else on_cpu(*given)
    )
    with pytest.raises(TubeletError, match=rf"detect in fp16 is wrong .*objects are {message}"):
        check_parity(bundle, "detect", "fp16", lambda _: spoil(*answer("fp32")))


def test_a_users_model_is_checked_through_its_decoder(tmp_path):
    path = write_model(tmp_path / "a.onnx", "yolo")
    bundle, _ = with_detector(Bundle.open(), path, labels=("crab", "eel", "fish"))
    for stage in ("detect", "detect_decode"):
        check_parity(bundle, stage, "fp16", runner(bundle, stage, "fp16"))
        with pytest.raises(TubeletError, match="is wrong on this card"):
            check_parity(bundle, stage, "fp16", runner(bundle, stage, "fp16", lambda x: x * 0 + 1))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x * np.nan, "movements"),
        (lambda x: x * 1.1, "movements"),
        (lambda x: x[:, 1:], "movements"),
        (lambda x: x + (x.dtype == np.int64), "ages"),
    ],
)
def test_wrong_results_are_refused(small_bundle, spoil, message):
    with pytest.raises(TubeletError, match=f"head in fp32 is wrong on this card .{message} differs"):
        check_parity(small_bundle, "head", "fp16", runner(small_bundle, "head", "fp32", spoil))
