"""What tests need of the system. Without it they skip, or fail if TUBELET_REQUIRE_PROGRAMS is set."""

import os
import shutil
import subprocess

import pytest


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            _lacking(f"needs {program} on PATH")


def require_header(name, package):
    require("g++")
    probe = f"#if !__has_include(<{name}>)\n#error\n#endif\n".encode()
    if subprocess.run(["g++", "-E", "-xc++", "-"], input=probe, capture_output=True, check=False).returncode:
        _lacking(f"needs <{name}> (Debian: {package})")


def _lacking(reason):
    (pytest.fail if os.environ.get("TUBELET_REQUIRE_PROGRAMS") else pytest.skip)(reason)
