"""The installed package, moved elsewhere, and the examples built against it from outside the tree."""

import os
import re
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

from tests.cpp.building import ROOT, run
from tests.programs import require_header

STRICT = "-Wall -Wextra -Wpedantic -Werror"


@pytest.fixture(scope="module")
def prefix(installed, tmp_path_factory):
    return shutil.copytree(installed, tmp_path_factory.mktemp("moved") / "prefix", symlinks=True)


def test_exports_are_the_headers_functions(prefix):
    listing = run("nm", "--dynamic", "--defined-only", prefix / "lib/libtubelet.so")
    declared = re.findall(r"^\w[\w *]* (tubelet_\w+)\(", (prefix / "include/tubelet.h").read_text(), re.M)
    assert {line.split()[-1] for line in listing.splitlines()} == set(declared)


def test_loading_the_library_turns_telemetry_off(prefix):
    script = (
        "import ctypes, sys; ctypes.CDLL(sys.argv[1]); getenv = ctypes.CDLL(None).getenv;"
        "getenv.restype = ctypes.c_char_p; print(getenv(b'ORT_DISABLE_TELEMETRY'))"
    )
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert run(sys.executable, "-c", script, prefix / "lib/libtubelet.so", env=clean).strip() == "b'1'"


def test_the_pipe_example_through_pkg_config(prefix, exported, engine, street, tmp_path):
    folder = shutil.copytree(ROOT / "cpp/examples/pipe", tmp_path / "pipe")
    run(
        "make",
        "-B",
        f"CFLAGS={STRICT}",
        cwd=folder,
        env={**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"},
    )
    images = [picture.image for picture in street[:4]]
    command = [folder / "track_pipe", exported, "768", "576", "10"]
    done = subprocess.run(
        command, input=np.stack(images).tobytes() + b"more", capture_output=True, check=False
    )
    assert (done.returncode, b"ends inside a frame" in done.stderr) == (1, True), done.stderr

    stream = engine.stream()
    frames = [stream.push(image, time=i / 10)[0] for i, image in enumerate(images)]
    expected = [
        [str(f.index), str(id), label] for f in frames for id, label in zip(f.ids, f.labels, strict=True)
    ]
    rows = np.array([line.split(",") for line in done.stdout.decode().splitlines()])
    assert rows[:, :3].tolist() == expected
    np.testing.assert_allclose(rows[:, 4:].astype(float), np.concatenate([f.boxes for f in frames]), atol=0.5)


def test_the_opencv_example_through_find_package(prefix, exported, engine, street, tmp_path):
    require_header("opencv4/opencv2/videoio.hpp", "libopencv-videoio-dev")
    folder = shutil.copytree(ROOT / "cpp/examples/opencv", tmp_path / "opencv")
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={STRICT}", cwd=folder)
    run("cmake", "--build", "out", cwd=folder)
    images = [picture.image for picture in street[:6]]
    with av.open(tmp_path / "lossless.avi", "w") as container:
        video = container.add_stream("ffv1", 10, width=768, height=576, pix_fmt="bgr0")
        for frame in [*(av.VideoFrame.from_ndarray(image) for image in images), None]:
            container.mux(video.encode(frame))
    run(folder / "out/track_video", exported, tmp_path / "lossless.avi", tmp_path / "tracks.txt")

    stream = engine.stream(mode="clip")
    frames = [
        f for i, image in enumerate(images) for f in stream.push(image[..., ::-1], format="bgr", time=i / 10)
    ]
    frames += stream.flush()
    rows = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
    assert rows[:, :2].tolist() == [[frame.index + 1, id] for frame in frames for id in frame.ids]
    corners = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]) - 1
    np.testing.assert_allclose(corners, np.concatenate([frame.boxes for frame in frames]), atol=0.5)
