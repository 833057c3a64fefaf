import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tubelet.bundles.bundle import Bundle
from tubelet.bundles.cache import checksum
from tubelet.bundles.manifest import Kernel, Manifest, StageSpec
from tubelet.bundles.program import Axis, Program, Step, TensorSpec
from tubelet.detectors.detr import DETR_R50
from tubelet.detectors.policies import DETR_POLICY
from tubelet.errors import TubeletError


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "a.onnx").write_text("graph")
    x = TensorSpec("x", "float32", ("batch", 4))
    manifest = Manifest(
        preset="toy",
        settings={"widths": [1, 2]},
        labels=("thing",),
        detector=DETR_R50,
        policy=DETR_POLICY,
        given_policy=DETR_POLICY,
        options=(),
        stages={"a": StageSpec((x,), ("y",), {"fp32": "a.onnx"}, Kernel("nms", {"threshold": 0.7}))},
        programs={"p": Program((Step("a", ("x",), ("y",)),), ("y",))},
        axes={"batch": Axis(1, 1, 8)},
        state=(x,),
        checksums={"a.onnx": checksum(tmp_path / "a.onnx")},
    )
    manifest.write(tmp_path / "manifest.json")
    return manifest


def refusal(folder):
    with pytest.raises(TubeletError) as caught:
        Bundle.open(folder)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def edit(folder, keys, value):
    entries = place = json.loads((folder / "manifest.json").read_text())
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    (folder / "manifest.json").write_text(json.dumps(entries))


def test_round_trip(manifest, tmp_path):
    bundle = Bundle.open(str(tmp_path))
    assert bundle.manifest == manifest
    assert bundle.graph("a", "fp16") == tmp_path / "a.onnx"


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["format_version"], 3, "newer than this Tubelet reads"),
        (["format_version"], "1", "format_version cannot be '1'"),
        (["labels"], [1], "labels[0] cannot be 1"),
        (["detector"], {}, "detector.name is missing"),
        (["detector", "revision"], "../..", "not a commit"),
        (["detector", "name"], "a/../b", "not owner/model"),
        (["policy", "start_score"], float("nan"), "start_score cannot be nan"),
        (["checksums", "../a.onnx"], "0" * 64, "not a plain name inside the folder"),
        (["checksums", "/a.onnx"], "0" * 64, "not a plain name inside the folder"),
        (["stages", "a", "graphs", "fp32"], "../a.onnx", "not one of the folder's listed files"),
        (["stages", "a", "graphs"], {}, "has no fp32 graph"),
        (["stages", "a", "kernel", "kind"], "other", "kind cannot be 'other'"),
        (["stages", "a", "outputs"], [], "does not fit"),
        (["programs", "p", "steps", 0, "stage"], "b", "calls the unknown 'b'"),
        (["programs", "p", "results"], ["z"], "never writes 'z'"),
        (["axes"], {}, "unknown size 'batch'"),
        (["axes", "batch", "most"], 0, "out of order"),
        (["settings", "widths"], json.loads("[" * 30 + "]" * 30), "nested too deeply"),
    ],
)
def test_a_wrong_entry_is_named(manifest, tmp_path, keys, value, message):
    edit(tmp_path, keys, value)
    assert message in refusal(tmp_path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "damaged"),
        (b"\xff\x00\xfe", "damaged"),
        (b"[]", "top level"),
        (b"[" * 10**5, "too deeply"),
        (b" " * 2**21, "1 MiB"),
    ],
    ids=["empty", "binary", "list", "deep", "huge"],
)
def test_a_file_that_is_no_manifest(tmp_path, data, message):
    (tmp_path / "manifest.json").write_bytes(data)
    assert message in refusal(tmp_path)


def places(value, keys=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*keys, key)
            yield from places(value[key], (*keys, key))


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from([None, True, -1, 1e400, 10**400, "", "a\nb", [], [[]], {}, {"a\n": None}]))
def test_any_edit_opens_or_is_refused_in_one_line(manifest, tmp_path, data, value):
    manifest.write(tmp_path / "manifest.json")
    keys = data.draw(st.sampled_from(list(places(json.loads((tmp_path / "manifest.json").read_text())))))
    edit(tmp_path, keys, value)
    try:
        assert list(Bundle.open(tmp_path).manifest.stages) == ["a"]
    except TubeletError as error:
        assert "\n" not in str(error)


def test_files_are_checked(manifest, tmp_path, tmp_path_factory):
    graph = tmp_path / "a.onnx"
    outside = graph.rename(tmp_path_factory.mktemp("outside") / "a.onnx")
    assert "a.onnx: missing" in refusal(tmp_path)
    graph.symlink_to(outside)
    assert "leaves the bundle's folder" in refusal(tmp_path)
    graph.unlink()
    graph.write_text("grapH")
    assert "a.onnx: damaged" in refusal(tmp_path)


def test_a_folder_that_is_no_bundle(tmp_path):
    assert "not a bundle" in refusal(tmp_path / "nowhere")
