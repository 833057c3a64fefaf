"""The real builder, through TensorRT for RTX, which builds plans with no GPU but cannot run them."""

import subprocess
import sys
from dataclasses import replace

import pytest

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.program import Axis
from tubelet.engine.backends.operators import uncapturable
from tubelet.engine.backends.plans import Planner
from tubelet.errors import TubeletError

trt = pytest.importorskip("tensorrt_rtx")
pytestmark = pytest.mark.filterwarnings("ignore:.*no-ops in TensorRT-RTX")  # its timing cache

SHIPPED = Bundle.open()
DENSE_GRAPHS = [
    (name, precision)
    for name, stage in SHIPPED.manifest.stages.items()
    for precision in ("fp32", "fp16", "int8")
    if not stage.kernel and precision in stage.graphs
]


def accept(_):
    pass


@pytest.mark.parametrize(("stage", "precision"), DENSE_GRAPHS)
def test_every_dense_graph_of_the_shipped_bundle_builds(stage, precision, tmp_path):
    plan = Planner(trt, SHIPPED, precision, tmp_path).build(stage)
    spec = SHIPPED.manifest.stages[stage]
    # The back end binds tensors by these names.
    names = [each.name for each in spec.inputs] + [f"{name}_out" for name in spec.outputs]
    assert all(name.encode() in plan for name in names)


def test_no_captured_program_holds_a_loop_or_waits_for_the_host():
    programs = SHIPPED.manifest.programs.values()
    captured = {step.stage for program in programs if program.captured for step in program.steps}
    found = {
        (stage, precision): uncapturable(SHIPPED.file(SHIPPED.graph_name(stage, precision)))
        for stage, precision in DENSE_GRAPHS
        if stage in captured
    }
    assert found and not {graph: operators for graph, operators in found.items() if operators}


def test_a_plan_is_built_and_checked_once(small_bundle, tmp_path):
    checked = []
    plans = [
        Planner(trt, small_bundle, "fp16", tmp_path).load("trunk", bytes, checked.append) for _ in range(2)
    ]
    assert checked == plans[:1]
    assert plans[1] == plans[0] == Planner(trt, small_bundle, "fp16", tmp_path).path("trunk").read_bytes()


@pytest.mark.parametrize("damage", [lambda plan: plan[:100], lambda plan: plan[:-1] + b"?", lambda plan: b""])
def test_a_damaged_plan_is_rebuilt_and_never_loaded(small_bundle, tmp_path, damage):
    planner, offered = Planner(trt, small_bundle, "fp32", tmp_path), []
    damaged = damage(planner.load("head", bytes, accept))
    planner.path("head").write_bytes(damaged)
    planner.load("head", lambda plan: offered.append(plan) or plan, accept)
    assert offered == [planner.path("head").read_bytes()] != [damaged]


def test_a_plan_that_tensorrt_no_longer_loads_is_rebuilt(small_bundle, tmp_path):
    planner, answers, checked = Planner(trt, small_bundle, "fp32", tmp_path), iter([None, "engine"]), []
    planner.load("head", bytes, accept)
    assert planner.load("head", lambda _: next(answers), checked.append) == "engine"
    assert checked == ["engine"]


def test_a_plan_that_fails_its_check_is_not_kept(small_bundle, tmp_path):
    def refuse(_):
        raise TubeletError("wrong")

    with pytest.raises(TubeletError, match="wrong"):
        Planner(trt, small_bundle, "fp32", tmp_path).load("head", bytes, refuse)
    assert not list(tmp_path.rglob("*.plan"))


def test_another_graph_precision_or_profile_has_another_plan(small_bundle, tmp_path):
    manifest = small_bundle.manifest

    def changed(**fields):
        return replace(small_bundle, manifest=replace(manifest, **fields))

    variants = [
        (small_bundle, "fp32"),
        (small_bundle, "fp16"),
        (changed(axes=manifest.axes | {"batch": Axis(1, 1, 2)}), "fp32"),
        *[
            (changed(checksums=manifest.checksums | {file: "0" * 64}), "fp32")
            for file in ("trunk.fp32.onnx", "weights.safetensors")
        ],
    ]
    assert len({Planner(trt, *variant, tmp_path).path("trunk") for variant in variants}) == len(variants)


def test_of_two_processes_one_builds_and_the_other_waits_for_it(small_bundle, tmp_path):
    script = f"""
import pathlib, time, tensorrt_rtx
from tubelet.engine.backends.plans import Planner
from tubelet.bundles.bundle import Bundle
bundle = Bundle.open({str(small_bundle.folder)!r})
planner = Planner(tensorrt_rtx, bundle, "fp32", pathlib.Path({str(tmp_path)!r}))
print(planner.load("head", len, lambda _: (time.sleep(1), print("built"))))
"""
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    waited, built = sorted((process.communicate()[0].split() for process in processes), key=len)
    assert built == ["built", *waited]
    assert int(waited[0]) > 0


def test_a_cache_that_cannot_be_written_says_so(small_bundle, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TubeletError, match="set TUBELET_CACHE"):
        Planner(trt, small_bundle, "fp32", tmp_path / "file").load("head", bytes, accept)
