"""The built wheel, unpacked outside the checkout, with only its required dependencies to import."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.media.clips import scene, write_video
from tubelet.cli.main import EXTRAS

ROOT = Path(__file__).parents[1]


def test_the_wheel_tracks_without_any_extra(tmp_path):
    shutil.copytree(ROOT / "tubelet", tmp_path / "source/tubelet")
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "source"]
    subprocess.run(build, cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    metadata = next(site.glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    required = re.findall(r"^Requires-Dist: (\w+)[^;\n]*$", metadata, re.MULTILINE)
    assert {"av", "numpy", "onnxruntime"} <= set(required)
    assert not set(required) & {module for modules in EXTRAS.values() for module in modules}

    write_video(tmp_path / "in.mp4", [scene(index) for index in range(3)])
    optional = sorted({module for modules in EXTRAS.values() for module in modules})
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({optional}));"
        "import tubelet.cli.main as cli; print(cli.__file__); sys.exit(cli.main())"
    )
    arguments = ["track", "in.mp4", "--detector-size", "96", "-o", "a.jsonl", "-o", "a.mp4"]
    printed = subprocess.check_output(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}
    )
    assert printed.decode().startswith(str(site))
    assert [json.loads(line)["frame"] for line in (tmp_path / "a.jsonl").read_text().splitlines()] == [
        0,
        1,
        2,
    ]
