import pytest

import tubelet


@pytest.fixture(scope="session")
def engine():
    return tubelet.Engine(backend="cpu", threads=1)
