import json
import shutil

import pytest

import tubelet
from tests.cpp import building, recording
from tests.programs import require, require_header
from tubelet.bundles.bundle import SHIPPED
from tubelet.export.portable import export_bundle


@pytest.fixture(scope="session")
def installed():
    require("make", "cmake", "g++", "pkg-config", "nm")
    require_header("nlohmann/json.hpp", "nlohmann-json3-dev")
    require_header("openssl/evp.h", "libssl-dev")
    return building.build_release()


@pytest.fixture(scope="session")
def sanitized(installed):
    return building.build_sanitized()


@pytest.fixture(scope="session")
def replay_tool(sanitized):
    return building.build_tool(sanitized, "replay")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """It has no detector, and its name is not ASCII."""
    return shutil.copytree(SHIPPED, tmp_path_factory.mktemp("cpp") / "bündel 束")


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    folder = export_bundle(tmp_path_factory.mktemp("exported")).folder
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def engine(exported):
    return tubelet.Engine(exported, backend="cpu", threads=1)


@pytest.fixture(scope="session")
def street():
    return recording.street()


@pytest.fixture
def replay(replay_tool, bundle, tmp_path):
    """Plays pictures through the sanitized library. Any finding, a leak too, fails the run."""

    def play(pictures, **settings):
        folder = recording.write(pictures, tmp_path / "recording")
        try:
            given = recording.arguments(**{"bundle": bundle, "recording": folder, **settings})
            return [json.loads(line) for line in building.run(replay_tool, *given).splitlines()]
        finally:
            shutil.rmtree(folder)

    return play
