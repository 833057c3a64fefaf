"""Mistakes and damage get a status and a message, under AddressSanitizer and UBSan."""

import hashlib
import json
import shutil
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.cpp.building import ROOT, build_c, run
from tubelet.bundles.sessions import onnxruntime

ARGUMENT, BUNDLE, PROVIDER, RUNTIME = -1, -3, -4, -5


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")


@pytest.fixture
def refused(replay, street, copy):
    def check(words, status=BUNDLE, **settings):
        with pytest.raises(RuntimeError, match=rf"ended with 2:\nstatus {status}: .*{words}"):
            replay(street[:2], bundle=copy, **settings)

    return check


@contextmanager
def editing(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    yield manifest
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_misuse_from_c(sanitized, bundle, copy, tmp_path):
    with editing(copy) as manifest:
        manifest["programs"]["live.grey"] = manifest["programs"]["live.rgb"]
    misuse = build_c(Path(__file__).with_name("misuse.c"), ROOT / "cpp/include", tmp_path)
    reported, checks = run(misuse, bundle, copy).split()
    assert reported == version("tubelet")
    assert int(checks) > 100


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (["format_version"], 3, "format version 3 is newer"),
        (["format_version"], 0, "there is no format version 0"),
        (["format_version"], 1e300, "not a size or a version"),
        (["labels"], "person", "damaged"),
        (["checksums", "../outside.onnx"], "0" * 64, "not a plain name inside the folder"),
        (["checksums", "/outside.onnx"], "0" * 64, "not a plain name inside the folder"),
        (["stages", "trunk", "graphs", "fp32"], "../outside.onnx", "not one of the folder's listed files"),
        (["stages", "trunk", "graphs"], {}, "has no fp32 graph"),
        (
            ["stages", "trunk", "graphs", "fp32"],
            "schedule.fp32.onnx",
            "other tensors than the manifest lists",
        ),
        (["stages", "trunk", "outputs"], [], "does not fit the tensors of stage 'trunk'"),
        (["programs", "seed", "steps", 0, "stage"], "nothing", "calls the unknown 'nothing'"),
        (["programs", "seed", "results"], ["nothing"], "never writes 'nothing'"),
        (["policy", "keep_score"], 2, "a policy's scores are not from 0 to 1"),
        (["given_policy", "keyframe_rate"], 0, "keyframe_rate is not over 0"),
        (["options", 0, "default"], 1e300, "is not a number"),
        (["groups"], [0], "do not fit the labels"),
        (["reported"], [80] * 80, "do not fit the labels"),
        (["context"], -1, "not a size"),
        (["programs", "live.rgb", "results"], [], "has no tensor 'keyframe'"),
        (["axes", "rows", "most"], 0, "out of order"),
        (["state", 0, "dtype"], "float16", "not a dtype"),
        (["state", 0, "shape"], ["batch", -1], "not a size"),
        (["state", 0, "shape"], ["batch", "nothing"], "unknown size"),
        (["state", 0, "shape"], [2**30] * 4, "too large"),
        (["state"], [], "has no tensor"),
    ],
)
def test_a_wrong_manifest(copy, refused, path, value, words):
    with editing(copy) as entry:
        for key in path[:-1]:
            entry = entry[key]
        entry[path[-1]] = value
    refused(words)


def test_a_missing_program(copy, refused):
    with editing(copy) as manifest:
        del manifest["programs"]["associate.live"]
    refused("has no program 'associate.live'")
    with editing(copy) as manifest:
        del manifest["programs"]["live.rgb"]
    refused("cannot run live; choose TUBELET_CLIP", ARGUMENT)


def test_state_that_the_graphs_do_not_take(copy, refused):
    with editing(copy) as manifest:
        manifest["state"][0]["shape"][-1] += 1
    refused("stage '.*' failed", RUNTIME)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format_version": 1, "lab', "not JSON at byte"),
        ("[]", "damaged"),
        ("[" * 200_000 + "]" * 200_000, "nested too deeply"),
        ("{}" + " " * 2**20, "larger than 1 MiB"),
    ],
    ids=["cut", "list", "deep", "large"],
)
def test_a_file_that_is_no_manifest(copy, refused, text, words):
    (copy / "manifest.json").write_text(text)
    refused(words)


def test_missing_files(copy, refused):
    (copy / "weights.safetensors").unlink()
    refused("weights.safetensors: missing")
    (copy / "manifest.json").unlink()
    refused("not a bundle")


def test_a_damaged_graph_even_under_its_own_checksum(copy, refused):
    graph = copy / "trunk.fp32.onnx"
    graph.write_bytes(graph.read_bytes()[:1000])
    refused("trunk.fp32.onnx: damaged")
    with editing(copy) as manifest:
        manifest["checksums"][graph.name] = hashlib.sha256(graph.read_bytes()).hexdigest()
    refused("trunk.fp32.onnx: ONNX Runtime cannot load it")


def test_damaged_detector_weights(copy, refused):
    (copy / "detector.safetensors").write_bytes(b"cut short")
    with editing(copy) as manifest:
        manifest["checksums"]["detector.safetensors"] = manifest["detector"]["checksum"]
    refused("detector.safetensors: damaged", detector=1)


def test_a_link_that_leaves_the_folder(copy, refused, tmp_path):
    outside = (copy / "trunk.fp32.onnx").rename(tmp_path / "outside.onnx")
    (copy / "trunk.fp32.onnx").symlink_to(outside)
    refused("a link that leaves the bundle's folder")


@pytest.mark.parametrize(("provider", "name"), [(1, "cuda"), (2, "tensorrt")])
def test_a_provider_never_falls_back(refused, provider, name):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has the GPU providers")
    refused(f"provider {name}: cannot run here", PROVIDER, provider=provider)
