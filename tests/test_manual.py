"""The commands of the README and of the page of jobs, as they are written, on the sample clip's start."""

import contextlib
import itertools
import re
import subprocess

import pytest

from tests.manual import ROOT, blocks, commands, python, run
from tests.media.clips import write_video
from tests.programs import require
from tubelet.media.reader import open_source

FRAMES = 2
OUTPUTS = re.compile(r"(?:-o|--events|--counts|--tracks|--yolo) (\S+)")


@pytest.fixture
def folder(tmp_path):
    with contextlib.closing(open_source(ROOT / "examples/street.mp4").pictures()) as pictures:
        images = [picture.image for picture in itertools.islice(pictures, FRAMES)]
    for name in ("examples", "build"):
        (tmp_path / name).mkdir()
    write_video(tmp_path / "examples/street.mp4", images)
    return tmp_path


def check(lines, folder):
    assert lines
    for line in lines:
        assert re.search(r"^Tracks: .*\d person", run(line, folder), re.M), line
        assert all((folder / name).stat().st_size for name in OUTPUTS.findall(line))


@pytest.mark.parametrize("page", ["README.md", "docs/jobs.md"])
def test_the_commands(folder, page):
    """Those that install or test are left to tests/test_wheel.py and to CI."""
    check([line for line in commands(page) if not line.startswith(("make ", "pip ", ".ci/"))], folder)


def test_make_demo(folder):
    require("make")
    recipe = subprocess.check_output(["make", "--dry-run", "VENV=.venv", "demo"], cwd=ROOT, text=True)
    check(re.findall(r"^\S*/tubelet .*", recipe.replace("\\\n", ""), re.M), folder)


def test_the_readmes_python(folder):
    assert len(python(folder, "-c", "\n".join(blocks("README.md", "python"))).splitlines()) >= FRAMES


@pytest.mark.parametrize("page", ["README.md", "docs/jobs.md"])
def test_the_pictures_are_there(page):
    pictures = re.findall(r"!\[[^\]]+\]\(([^)]+)\)", (ROOT / page).read_text(encoding="utf-8"))
    assert pictures
    assert [name for name in pictures if not (ROOT / page).parent.joinpath(name).is_file()] == []
