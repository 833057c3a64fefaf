import json
from types import SimpleNamespace

from benchmarks.chart import draw
from benchmarks.record import record


def test_a_results_file_keeps_its_other_figures_and_feeds_the_chart(tmp_path, capsys):
    args = SimpleNamespace(json=tmp_path / "results/cpu.json")
    points = [("Tubelet", "auto", 60.0, 40.123456), ("Tubelet", 1, 65.0, 5.0), ("ByteTrack", 5, 50.0, 30.0)]
    rows = [dict(zip(("tracker", "setting", "HOTA", "fps"), each, strict=True)) for each in points]
    record(args, "tradeoff", rows)
    record(args, "memory", [{"peak_MB": 512.25}])
    assert "| Tubelet | auto | 60.0 | 40.1 |" in capsys.readouterr().out
    results = json.loads(args.json.read_text())
    assert list(results) == ["tradeoff", "memory"]
    lines = {line.get_label(): line.get_xydata().tolist() for line in draw(results["tradeoff"]).axes[0].lines}
    assert lines == {"Tubelet": [[5, 65], [40.12, 60]], "ByteTrack": [[30, 50]]}
