"""Holds the shipped bundle to the modules. `python -m tubelet.export.fast` rebuilds it."""

import dataclasses
import subprocess
import sys

import pytest

from tubelet.bundles import cache
from tubelet.bundles.bundle import Bundle
from tubelet.bundles.sessions import open_session
from tubelet.engine.backends import cpu
from tubelet.export.parity import check_graph
from tubelet.export.samples import picture_inputs
from tubelet.export.writer import kernel_of
from tubelet.models.detr.checkpoint import load_detr
from tubelet.models.detr.network import LABELS
from tubelet.models.fast import pipeline as fast


@pytest.fixture(scope="module")
def shipped():
    return Bundle.open()


@pytest.fixture(scope="module")
def pipeline(shipped):
    networks = fast.load_networks(shipped.weights)
    assert fast.FastSettings(**shipped.manifest.settings) == networks.settings
    return fast.pipeline(networks.settings, networks, load_detr(shipped.detector_weights))


def test_the_manifest_is_the_pipelines(shipped, pipeline):
    manifest = shipped.manifest
    assert (manifest.programs, manifest.axes, manifest.state) == (
        pipeline.programs,
        pipeline.axes,
        pipeline.state,
    )
    assert manifest.labels == LABELS
    assert {name: (s.inputs, s.outputs, s.heavy, s.kernel) for name, s in manifest.stages.items()} == {
        name: (s.inputs, s.outputs, s.heavy, kernel_of(s)) for name, s in pipeline.stages.items()
    }


def test_every_graph_computes_what_its_module_does(shipped, pipeline):
    for name, stage in pipeline.stages.items():
        for precision in shipped.manifest.stages[name].graphs:
            check_graph(shipped.graph(name, precision), precision, stage, pipeline.axes)


def test_it_is_under_ten_megabytes(shipped):
    assert sum(path.stat().st_size for path in shipped.folder.iterdir()) < 10e6


def test_only_programs_that_detect_need_the_detector(shipped, monkeypatch):
    monkeypatch.setattr(cache, "fetch", lambda _: pytest.fail("the detector was fetched"))
    manifest, backend = shipped.manifest, cpu.CpuBackend(dataclasses.replace(shipped))
    for name, program in manifest.programs.items():
        if not any(manifest.stages[step.stage].uses_detector for step in program.steps):
            backend.load(name)


@pytest.mark.parametrize(
    ("fast_int8", "saturates", "precision"),
    [(True, True, "int8"), (False, False, "int8"), (False, True, "fp32")],
)
def test_auto_takes_int8_only_where_it_is_fast(shipped, monkeypatch, fast_int8, saturates, precision):
    monkeypatch.setattr(cpu, "has_fast_int8", lambda: fast_int8)
    stages = shipped.manifest.stages
    monkeypatch.setitem(stages, "detect", dataclasses.replace(stages["detect"], saturates=saturates))
    assert cpu.CpuBackend(shipped).precision == precision


def test_the_uint8_detector_gives_the_same_on_the_fast_kernels_as_on_the_exact_ones(shipped):
    graph, (pixels,) = shipped.graph("detect", "uint8"), picture_inputs()
    fast_ones, exact = (
        open_session(graph, settings=settings).run(None, {"detector_pixels": pixels.numpy()})
        for settings in (None, cpu.UNSATURATED)
    )
    assert not shipped.manifest.stages["detect"].saturates
    assert fast_ones[1] == pytest.approx(exact[1], abs=1e-4)


def test_export_needs_no_torch_and_its_bundle_needs_no_cache(tmp_path, monkeypatch):
    script = "import sys; sys.modules['torch'] = None; from tubelet.cli.main import main; sys.exit(main())"
    subprocess.run(
        [sys.executable, "-c", script, "export", tmp_path / "out", "--precision", "fp32"], check=True
    )
    monkeypatch.setattr(cache, "cache_folder", lambda: pytest.fail("the cache was used"))
    bundle = Bundle.open((tmp_path / "out").rename(tmp_path / "moved"))
    backend = cpu.CpuBackend(bundle)
    for program in bundle.manifest.programs:
        backend.load(program)
    assert backend.precision == "fp32"
    assert not list(bundle.folder.glob("*int8*"))
