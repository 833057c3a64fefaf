import re

from tubelet.bundles.bundle import Bundle
from tubelet.cli.main import main
from tubelet.engine.backends.select import open_backend


def test_doctor_reports_every_back_end_and_what_auto_chooses(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert re.search(r"onnxruntime\S* +\d", report)
    assert re.search(r"cpu +works +(fp32|int8) on the CPU", report)
    for name in ("cuda", "tensorrt", "torch"):
        assert re.search(rf"{name} +(works +\w+ on |no +.+; )", report)
    assert report.endswith(f"auto chooses {open_backend(Bundle.open()).name}\n")
