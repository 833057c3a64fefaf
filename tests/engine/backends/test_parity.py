import numpy as np
import pytest

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import open_session
from tubelet.engine.backends.parity import check_parity
from tubelet.errors import TubeletError


def runner(bundle, stage, precision, spoil=lambda output: output):
    session = open_session(bundle.graph(stage, precision), threads=0)
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: [
        spoil(output) for output in session.run(None, dict(zip(names, inputs, strict=True)))
    ]


@pytest.mark.parametrize(("stage", "precision"), [("trunk", "fp16"), ("detect", "fp16"), ("detect", "int8")])
def test_the_rounding_of_the_shipped_graphs_passes_and_blank_output_does_not(stage, precision):
    bundle, outputs = Bundle.open(), []
    check_parity(bundle, stage, precision, runner(bundle, stage, precision, lambda x: outputs.append(x) or x))
    with pytest.raises(TubeletError, match=r"off by \d+%\); choose precision fp32"):
        check_parity(bundle, stage, precision, lambda *_: [x * 0 for x in outputs])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x * np.nan, "movements holds NaN"),
        (lambda x: x * 1.1, "movements is off by 10%"),
        (lambda x: x[:, 1:], "movements has shape"),
        (lambda x: x + (x.dtype == np.int64), "ages differs in 100%"),
    ],
)
def test_wrong_results_are_refused(small_bundle, spoil, message):
    with pytest.raises(TubeletError, match=f"head in fp32 is wrong on this card .{message}"):
        check_parity(small_bundle, "head", "fp16", runner(small_bundle, "head", "fp32", spoil))
