"""A format 1 bundle tracks as it did in the release that wrote it."""

import json

import pytest

from tests.bundles.format1 import cases
from tubelet import Engine
from tubelet.bundles.manifest import Manifest
from tubelet.errors import TubeletError


@pytest.mark.parametrize("case", cases.CASES)
def test_its_results_are_the_recorded_ones(case):
    cases.assert_as_recorded(cases.track(case), case)


@pytest.mark.parametrize("option", [{"effort": 2}, {"max_age": 1}, {"ignore": [[0, 0, 9, 0, 9, 9]]}])
def test_an_option_that_its_graphs_lack_is_refused(option):
    with pytest.raises(TubeletError, match=f"{next(iter(option))}: this bundle's graphs do not have it"):
        Engine(cases.BUNDLE, backend="cpu").stream(detector=False, **option)


@pytest.mark.parametrize("entry", ["detector", "axes"])
def test_a_manifest_that_lacks_entries_is_damaged(entry, tmp_path):
    entries = json.loads((cases.BUNDLE / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps({**entries, entry: {}}))
    with pytest.raises(TubeletError, match="it lacks entries of format 1"):
        Manifest.read(tmp_path / "manifest.json")
