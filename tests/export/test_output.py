import shutil

import pytest

from tubelet.bundles.bundle import Bundle
from tubelet.errors import TubeletError
from tubelet.export.output import replacing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def earlier(toy, tmp_path):
    return shutil.copytree(toy.folder, tmp_path / "out")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, TubeletError])
def test_a_failure_leaves_the_earlier_bundle(earlier, failure):
    before = contents(earlier)
    with pytest.raises(failure), replacing(earlier) as folder:
        (folder / "manifest.json").write_text("half written")
        raise failure
    assert contents(earlier) == before


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out"):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_success_drops_the_old_graphs_and_plans_but_not_other_files(earlier):
    (earlier / "notes.txt").write_text("mine")
    (earlier / "dense.fp16.plan").write_text("stale")
    with replacing(earlier) as folder:
        (folder / "manifest.json").write_text("new")
    assert contents(earlier) == {"manifest.json": b"new", "notes.txt": b"mine"}


def test_a_damaged_bundle_can_be_replaced(toy, earlier):
    (earlier / "manifest.json").write_text((toy.folder / "manifest.json").read_text()[:200])
    with replacing(earlier) as folder:
        shutil.copytree(toy.folder, folder, dirs_exist_ok=True)
    assert Bundle.open(earlier).manifest == toy.manifest


@pytest.mark.parametrize("name", ["weights.safetensors", "manifest.json"])
def test_a_folder_of_other_things_is_refused(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(TubeletError, match="exists and is not a bundle"), replacing(tmp_path):
        pass


def test_an_unwritable_place_is_one_line(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TubeletError, match="cannot be written"), replacing(tmp_path / "file" / "out"):
        pass
