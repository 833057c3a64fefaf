import json
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.chart import draw
from benchmarks.nano import SIDE, nano_detector
from benchmarks.record import record
from tubelet.bundles.sessions import open_session


def test_a_results_file_keeps_its_other_figures_and_feeds_the_chart(tmp_path, capsys):
    args = SimpleNamespace(json=tmp_path / "results/cpu.json")
    points = [("Tubelet", "auto", 60.0, 40.123456), ("Tubelet", 1, 65.0, 5.0), ("ByteTrack", 5, 50.0, 30.0)]
    rows = [
        dict(zip(("tracker", "every", "HOTA", "fps"), each, strict=True), precision="int8") for each in points
    ]
    record(args, "tradeoff", rows)
    record(args, "memory", [{"peak_MB": 512.25}])
    assert "| Tubelet | auto | 60.0 | 40.1 | int8 |" in capsys.readouterr().out
    results = json.loads(args.json.read_text())
    assert list(results) == ["tradeoff", "memory"]
    lines = {line.get_label(): line.get_xydata().tolist() for line in draw(results["tradeoff"]).axes[0].lines}
    assert lines == {"Tubelet": [[5, 65], [40.12, 60]], "ByteTrack": [[30, 50]]}


def test_the_nano_detector_has_a_nano_detectors_cost(tmp_path):
    model, gflop = nano_detector()
    (tmp_path / "nano.onnx").write_bytes(model.SerializeToString())
    maps = open_session(tmp_path / "nano.onnx").run(None, {"pixels": np.ones((1, 3, SIDE, SIDE), np.float32)})
    assert gflop == pytest.approx(8.5, abs=0.5)
    assert all(
        np.isfinite(each).all() and each.std() > 1e-3 for each in maps
    )  # subnormal values would be slow
