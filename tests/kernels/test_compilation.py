"""NVRTC, which CuPy compiles with at run time, needs no GPU."""

import re

import pytest

from tubelet.kernels.launching import FOLDER, OPTIONS, source

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_87", "sm_90"])
@pytest.mark.parametrize("file", sorted(path.stem for path in FOLDER.glob("*.cu")))
def test_kernels_compile_with_no_spills_and_no_local_memory(file, architecture):
    options = [option.encode() for option in (*OPTIONS, f"-arch={architecture}", "--ptxas-options=-v")]
    _, program = nvrtc.nvrtcCreateProgram(source(file).encode(), f"{file}.cu".encode(), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    report = log.decode()
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, report
    assert "warning" not in report
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report
