import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def footage():
    folder = os.environ.get("TUBELET_FOOTAGE")
    if not folder:
        pytest.skip("set TUBELET_FOOTAGE to the folder of labelled footage")
    return Path(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker, and so do a folder's where they share a build or a training run."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("cpp", "paper", "export") else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            (pytest.fail if os.environ.get("TUBELET_REQUIRE_GPU") else pytest.skip)("no NVIDIA GPU")
