"""Builds the library as a user would, and again with sanitizers. Builds are kept under build/."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build" / "cpp"
SANITIZED = ROOT / "build" / "cpp-sanitized"
SANITIZERS = ["-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def run(*command, **options):
    """The command's output. A failure shows what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, check=False, **options)
    if done.returncode:
        printed = (done.stdout[-2000:] + done.stderr[-6000:]).decode(errors="replace")
        raise RuntimeError(f"{command[0]} ended with {done.returncode}:\n{printed}")
    return done.stdout.decode()


def build_release():
    """Returns the prefix that it is installed in."""
    venv = [f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.installed"]
    run("make", "-f", "cpp/cpp.mk", "cpp", f"CPP_BUILD={RELEASE}", "ONNXRUNTIME=", *venv, cwd=ROOT)
    return RELEASE / "install"


def build_sanitized():
    """On the release build's ONNX Runtime, named as a user names their own."""
    flags = " ".join([*SANITIZERS, "-D_GLIBCXX_ASSERTIONS", "-Werror"])
    settings = ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={flags}"]
    run("cmake", "-S", ROOT / "cpp", "-B", SANITIZED, f"-DONNXRUNTIME_ROOT={RELEASE}/onnxruntime", *settings)
    run("cmake", "--build", SANITIZED)
    return SANITIZED


def build_tool(build, name):
    run("cmake", "--build", build, "--target", name)
    return build / name


def build_c(source, headers, folder):
    """As strict C99, against the sanitized library."""
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *SANITIZERS]
    library = [f"-I{headers}", f"-L{SANITIZED}", f"-Wl,-rpath,{SANITIZED}", "-ltubelet"]
    run("cc", *strict, source, *library, "-o", folder / source.stem)
    return folder / source.stem
