import os
import re
import subprocess
import sys

import pytest

from tubelet.bundles.bundle import Bundle
from tubelet.engine.backends import probes
from tubelet.engine.backends.select import open_backend
from tubelet.errors import TubeletError

without_gpu = pytest.mark.skipif(bool(probes.gpu_names()), reason="this machine has a GPU")


def test_with_no_gpu_auto_is_the_cpu_and_imports_no_gpu_library():
    script = (
        "import sys, tubelet; "
        "print(tubelet.Engine().backend.name, *{'torch', 'cupy', 'tensorrt'} & set(sys.modules))"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert subprocess.check_output([sys.executable, "-c", script], text=True, env=environment).split() == [
        "cpu"
    ]


@without_gpu
@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_named_back_end_never_falls_back(name):
    with pytest.raises(TubeletError, match=f"back end {name}: no NVIDIA GPU .*nvidia-smi"):
        open_backend(Bundle.open(), name)


def test_auto_warns_when_there_is_a_gpu_that_nothing_can_use(driver, caplog):
    assert open_backend(Bundle.open()).name == "cpu"
    assert "`tubelet doctor` says why" in caplog.text


@pytest.mark.parametrize("name", ["auto", "torch"])
@pytest.mark.parametrize(
    ("code", "named"), [(803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"), (34, "error (34)"), (100, None)]
)
def test_a_driver_that_does_not_start_is_named_unless_it_has_no_gpu(driver, caplog, name, code, named):
    driver.code = code
    assert not hasattr(open_backend(Bundle.open(), name), "gpu")
    assert [named in message for message in caplog.messages] == [True] * bool(named)
    with pytest.raises(TubeletError, match=re.escape(named or "the driver finds none")):
        open_backend(Bundle.open(), "tensorrt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "metal"}, "choose from auto, cpu, cuda, tensorrt, torch"),
        ({"precision": "fp8"}, "choose from auto, fp32, fp16, int8"),
        ({"name": "torch", "precision": "int8"}, "precision int8: not offered"),
        ({"name": "cuda", "precision": "int8"}, "choose fp16 or fp32"),
        ({"device": 99}, "no (NVIDIA GPU|GPU 99)"),
    ],
)
def test_a_bad_choice_names_the_good_ones(options, message):
    with pytest.raises(TubeletError, match=message):
        open_backend(Bundle.open(), **options)


def test_a_precision_that_the_bundle_lacks_is_refused(small_bundle):
    with pytest.raises(TubeletError, match="holds no int8 graph"):
        open_backend(small_bundle, "tensorrt", "int8")


def test_a_missing_package_comes_with_its_install_command():
    with pytest.raises(TubeletError, match="no_such_module is not installed; run: pip install it"):
        probes.require_module("no_such_module", "run: pip install it")
